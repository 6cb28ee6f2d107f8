"""Joins a tree with all that it takes to run a command in it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from trysquare.processes.runner import Command, Outcome, Processes
from trysquare.sandbox.base import Container, Job, Place, Sandbox
from trysquare.spec.model import Limits


class Workspace(Struct, frozen=True):
    """A workspace runs commands in a tree, each with its sandbox, its image and its build variables."""

    path: Path
    folder: Path
    """This private folder outside the tree holds the commands' home and logs."""
    sandbox: Sandbox
    processes: Processes
    limits: Limits
    container: Container | None = None
    variables: Callable[[Path], dict[str, str]] = lambda seen: {}
    """This gives the build variables, from the path at which a command sees the tree."""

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
        return self.sandbox.wrap(Job(argv, self.place, env, container=self.container, **access))

    def run(
        self, argv: Sequence[str], *, timeout: float | None = None, stdin: Path | None = None, **options: Any
    ) -> Outcome:
        """Run `argv` in the tree, and return how it ended. `timeout` can only shorten the launch's own."""
        limit = min(timeout or self.limits.timeout, self.limits.timeout)
        return self.processes.run(
            self.command(argv, **options), self.logs, limit, self.limits.stream_limit, stdin
        )
