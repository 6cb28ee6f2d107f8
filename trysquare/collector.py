"""The settings of the garbage collector and of numpy's threads, for a process that is only trysquare."""

import atexit
import gc
import os


def collect_less() -> None:
    """Search for cycles seldom, and not at all on the way out. That saves a tenth of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Idle BLAS threads spin for a tenth of a second each. This leaves `os.environ`, which agents get, alone.
    os.putenv("OPENBLAS_THREAD_TIMEOUT", "4")
