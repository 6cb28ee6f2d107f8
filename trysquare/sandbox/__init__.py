"""Decides what child processes can see."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trysquare.sandbox.base import Sandbox
from trysquare.sandbox.bwrap import Bubblewrap
from trysquare.sandbox.container import Docker, Podman
from trysquare.sandbox.none import NoSandbox
from trysquare.spec.model import Backend, Isolation

_REGISTRY: dict[Backend, Callable[[Sequence[Path], Sequence[Path]], Sandbox]] = {
    "bwrap": Bubblewrap,
    "podman": Podman,
    "docker": Docker,
    "none": lambda *_: NoSandbox(),
}


def choose(isolation: Isolation, hidden: Sequence[Path] = ()) -> Sandbox:
    return _REGISTRY[isolation.backend]([Path(path) for path in isolation.bind], hidden)
