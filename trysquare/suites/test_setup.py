"""Says how a project is set up and tested, which neither a commit nor an instance tells."""

import os
import shlex
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from trysquare.spec.model import Contents, Words, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import TaskTable
from trysquare.spec.tasks import TEST_NAMES, resolve
from trysquare.suites.task_folder import TaskFolder

TESTS = "{tests}"


class TestSetup:
    """Holds the commands from the command line, or else from the `[task]` of the scenario."""

    def __init__(
        self,
        tasks_folder: TaskFolder,
        command: str,
        setup: str | None,
        prepare: Sequence[str],
        report: str | None,
    ) -> None:
        self.report = report
        typed = Reader(Path("trysquare tasks"), Contents())
        self.command = typed.words(command, "--test-command")
        self.keys: dict[str, Any] = {}
        """These keys go in each entry. The scenario's own are not copied, so that they stay in one place."""
        if setup:
            first, *arguments = typed.words(setup, "--setup")
            if script := typed.script(first, "--setup"):
                first = os.path.join(".", os.path.relpath(script, tasks_folder.folder))  # noqa: PTH118 - keeps ./
            self.keys["setup"] = shlex.join([first, *arguments])
        if prepare:
            self.keys["prepare"] = tuple(shlex.join(typed.words(step, "--prepare")) for step in prepare)
        task = tasks_folder.scenario.task if tasks_folder.scenario else TaskTable()
        self.inherited = TaskTable(
            install=task.install,
            install_files=task.install_files,
            setup=task.setup,
            prepare=task.prepare,
            network=task.network,
        )

    def fingerprint(self, reader: Reader) -> str:
        tables = (self.inherited, TaskTable(**self.keys))
        return digest([self.command, self.report, [resolve(table, reader, "[task]") for table in tables]])

    def command_for(self, files: Collection[str], known: Collection[str] = ()) -> Words:
        """Fill `{tests}` with the `known` tests, or else the likely ones, as runners choke on a fixture."""
        named = [name for name in files if any(fnmatchcase(PurePosixPath(name).name, n) for n in TEST_NAMES)]
        code = [
            name for name in files if name.endswith(".py") and not name.endswith(("conftest.py", "__.py"))
        ]
        tests = [
            f"./{name}" if name.startswith("-") else name for name in sorted(known or named or code or files)
        ]
        return tuple(part for word in self.command for part in (tests if word == TESTS else [word]))


def narrowed(command: str, src_layout: bool) -> str:
    """Fit a project's usual command to old commits: pytest runs the task's files, on the tree's code."""
    if not any(PurePosixPath(word).name == "pytest" for word in command.split()):
        return command
    return f"{'env PYTHONPATH=src ' if src_layout else ''}{command} {TESTS}"
