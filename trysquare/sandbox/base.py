"""Defines what every sandbox offers."""

import os
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from trysquare.network.door import Door
from trysquare.processes.runner import Command

_REPOSITORY_VARIABLES = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
}


class Place(Struct, frozen=True):
    """Holds the two folders that a command may write."""

    tree: Path
    home: Path


INSIDE = Place(Path("/workspace"), Path("/home/agent"))
"""Every run sees these paths, so that a path which `setup` recorded holds in each copy of the tree."""


class Container(Struct, frozen=True):
    image: str
    """The image is given by its digest, since a name can move while a matrix runs."""
    cpus: float | None = None
    memory: str | None = None


class Job(Struct, frozen=True):
    argv: Sequence[str]
    place: Place
    env: dict[str, str] = {}
    """These variables are added to PATH, HOME and the locale. Nothing else of ours passes."""
    reads: Sequence[Path] = ()
    """The sandbox also shows these paths, at the same place as outside."""
    trusted: bool = False
    """A trusted job keeps the user's files and variables. It is their `setup`, before any agent has run."""
    container: Container | None = None
    sealed: bool = False
    """A sealed job has a network of its own, with nothing in it but its loopback and its door."""
    door: Door | None = None
    under: Path | None = None
    """This folder's files show through the tree, in an overlay. Only bubblewrap can do that."""


class Sandbox(Protocol):
    takes_image: bool
    can_seal: bool

    def problem(self, *, sealed: bool = False) -> str | None:
        """Say why this sandbox cannot work here, if so. `sealed` asks for a private network too."""

    def inside(self, place: Place) -> Place:
        """Return where a command finds these folders."""

    def identify(self, image: str) -> str | None:
        """Return the digest of an image, if it is here."""

    def has_program(self, name: str, image: str | None = None) -> bool: ...

    def wrap(self, job: Job) -> Command: ...

    def leftovers(self, home: Path) -> Sequence[str]:
        """Return a command that ends what the jobs with this home left running outside our descendants."""

    def lending(self, folder: Path, scratch: Path) -> AbstractContextManager[None]:
        """Let the door in `folder`, within `scratch`, borrow a network. The door must close first."""

    def close(self) -> None: ...


class OnTheHost:
    """This is the base of the sandboxes that run this machine's own programs."""

    takes_image = False
    can_seal = True

    def identify(self, image: str) -> str | None:
        return None

    def has_program(self, name: str, image: str | None = None) -> bool:
        return shutil.which(name) is not None

    def leftovers(self, home: Path) -> Sequence[str]:
        return ()

    def lending(self, folder: Path, scratch: Path) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        pass


def outermost(paths: Sequence[Path]) -> list[Path]:
    return sorted(path for path in set(paths) if not set(path.parents) & set(paths))


def user_environment() -> dict[str, str]:
    """Return our variables, less those that would point git at another repository, as a git hook's do."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def host_environment(job: Job, home: Path) -> dict[str, str]:
    """Return the variables of a job that runs this machine's own programs."""
    if job.trusted:
        return user_environment() | job.env
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home), "LANG": "C.UTF-8"}
    # rustup looks for its toolchains under HOME, which is now another folder.
    if (rustup := rustup_home()).is_dir():
        env["RUSTUP_HOME"] = str(rustup)
    return env | job.env


def rustup_home() -> Path:
    return Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
