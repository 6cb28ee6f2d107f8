"""Says how each commit is installed and tested, since a project changes its tools over the years."""

import shlex
from os.path import commonpath
from pathlib import Path
from typing import Any, NamedTuple

from trysquare.errors import Refusal
from trysquare.init.project import package_around, recipe_of
from trysquare.init.snapshot import TESTS, Recipe, Snapshot
from trysquare.spec.model import Words
from trysquare.spec.schema import TaskTable
from trysquare.suites.test_setup import TestSetup
from trysquare.workspace.repository import Repository

_NOTHING = {"install": (), "install_files": None, "setup": "true", "test_command": None}
"""An entry takes back the scenario's value of each key with this."""


class Commands(NamedTuple):
    keys: dict[str, Any]
    """The task's entry needs these, where its commit differs from the scenario."""
    test: Words
    folder: str = ""
    """The files that stand for `{tests}` are named from here."""


class CommitCommands:
    """A key that is still as `init` reads it follows each commit's manifests. The user's own always holds."""

    def __init__(self, repository: Repository, tip: str, folder: str, given: TestSetup) -> None:
        """`folder` is the one in the repository that the user named."""
        task, typed, has_setup = given.task, given.command, "setup" in given.keys
        self._repository, self._task = repository, task
        start = repository.commits([task.etalon]).get(task.etalon, tip) if task.etalon else tip
        files = Snapshot(repository, start)
        self.package = package_around(files, folder or commonpath([g.strip("/") for g in task.scope or [""]]))
        self.usual = recipe_of(files, self.package)
        self._followed: list[str] = []
        is_unset = not (task.install or task.setup or task.test_command or typed or has_setup)
        if is_unset or _value(task, "install") == _value(self.usual, "install"):
            self._followed = [k for k in _NOTHING if is_unset or _value(task, k) == _value(self.usual, k)]
        self._is_typed = bool(typed)
        self._otherwise = typed or self._own_command(src_layout=not has_setup and _has_src(files))

    def at(self, commit: str) -> Commands:
        recipe = recipe_of(Snapshot(self._repository, commit), self.package) if self._followed else Recipe()
        if not recipe.programs:
            return Commands({}, self._otherwise)
        differing = (key for key in self._followed if _value(recipe, key) != _value(self._task, key))
        keys = {key: _value(recipe, key) or _NOTHING[key] for key in differing}
        keys = {key: value for key, value in keys.items() if value is not None}
        command = recipe.narrow_command or recipe.test_command
        if self._is_typed or "test_command" not in self._followed or not command:
            return Commands(keys, self._otherwise)
        return Commands(keys, tuple(shlex.split(command)), recipe.narrow_folder)

    def _own_command(self, src_layout: bool) -> Words:
        """Fit the scenario's command to old commits: pytest runs the task's files, on the tree's code."""
        task, usual = self._task, self.usual.test_command or ""
        if not (words := shlex.split(task.test_command or usual.replace(".venv/bin/python", "python3"))):
            advice = 'Give it, as in: --test-command "make test"'
            raise Refusal(f"Nothing says how to test {self._repository.folder}. {advice}")
        if not any(Path(word).name == "pytest" for word in words):
            return tuple(words)
        return (*("env", "PYTHONPATH=src") * (src_layout and not task.setup), *words, TESTS)


def _value(table: TaskTable | Recipe, key: str) -> Any:
    value = getattr(table, key) or None
    return (value,) if key == "install" and isinstance(value, str) else value


def _has_src(files: Snapshot) -> bool:
    return any(name.startswith("src/") for name in files.names)
