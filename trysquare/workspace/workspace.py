"""Joins a tree with all that it takes to run a command in it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct

from trysquare.network.door import Door
from trysquare.processes.runner import Command, Outcome, Processes
from trysquare.sandbox.base import Container, Job, Place, Sandbox
from trysquare.sandbox.bwrap import showing_overlay
from trysquare.spec.model import Limits
from trysquare.workspace.source import exclusive


class Workspace(Struct, frozen=True):
    """A workspace runs commands in a tree, each with its sandbox, image, network and build variables."""

    path: Path
    folder: Path
    """This private folder outside the tree holds the commands' home and logs."""
    sandbox: Sandbox
    processes: Processes
    limits: Limits
    container: Container | None = None
    variables: Callable[[Path], dict[str, str]] = lambda seen: {}
    """This gives the build variables, from the path at which a command sees the tree."""
    sealed: bool = False
    """Its commands get a network that no other workspace shares."""
    door: Door | None = None
    turn: Path | None = None
    """Commands that must not overlap with those of other workspaces take turns at a lock on this folder."""
    under: Path | None = None
    """The installed files in this folder show through the tree. They are not in `path` itself."""
    interpreters: Sequence[Path] = ()

    @property
    def place(self) -> Place:
        return Place(self.path, self.folder / "home")

    @property
    def logs(self) -> Path:
        """Return the folder that holds the `stdout` and `stderr` of the last command."""
        return self.folder / "logs"

    def command(self, argv: Sequence[str], env: dict[str, str] | None = None, **access: Any) -> Command:
        """Return the command line that runs `argv` here. `access` are further fields of a `Job`."""
        self.place.home.mkdir(exist_ok=True)
        env = (env or {}) | self.variables(self.sandbox.inside(self.place).tree)
        access["reads"] = [*access.get("reads", ()), *self.interpreters]
        if self.door:
            env = self.door.certificates | env | self.door.variables
            access["reads"] += map(Path, self.door.certificates.values())
        access |= {"container": self.container, "sealed": self.sealed, "door": self.door, "under": self.under}
        return self.sandbox.wrap(Job(argv, self.place, env, **access))

    def unconfined(self, argv: Sequence[str]) -> list[str]:
        """Return the words that run `argv` outside the sandbox, with the installed files in sight."""
        return [*(showing_overlay(self.path, self.under) if self.under else ()), *argv]

    def run(
        self, argv: Sequence[str], *, timeout: float | None = None, stdin: Path | None = None, **options: Any
    ) -> Outcome:
        """Run `argv` in the tree, and return how it ended. `timeout` can only shorten the launch's own."""
        return self.execute(self.command(argv, **options), timeout, stdin)

    def execute(self, command: Command, timeout: float | None = None, stdin: Path | None = None) -> Outcome:
        """Run a command as it is, in this workspace's turn and within its limits."""
        limit = min(timeout or self.limits.timeout, self.limits.timeout)
        with exclusive(self.turn) if self.turn else nullcontext():
            return self.processes.run(command, self.logs, limit, self.limits.stream_limit, stdin)
