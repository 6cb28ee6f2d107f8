"""The garbage collector's settings for a process that is only trysquare."""

import atexit
import gc


def collect_less() -> None:
    """Search for cycles seldom, and not at all on the way out. That saves a tenth of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
