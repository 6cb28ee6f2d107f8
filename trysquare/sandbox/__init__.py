"""Child processes, and what they can see."""

from collections.abc import Sequence
from pathlib import Path

from trysquare.errors import Refusal
from trysquare.sandbox.base import Sandbox
from trysquare.sandbox.bwrap import Bubblewrap
from trysquare.sandbox.none import NoSandbox
from trysquare.spec.model import Isolation


def choose(isolation: Isolation, hidden: Sequence[Path] = ()) -> Sandbox:
    if isolation.backend == "none":
        return NoSandbox()
    if isolation.backend == "bwrap":
        return Bubblewrap([Path(path) for path in isolation.bind], hidden)
    raise Refusal(f'[isolation] backend "{isolation.backend}" is not available. Use "bwrap" or "none".')
