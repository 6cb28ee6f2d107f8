"""Says how a project is set up and tested, which neither a commit nor an instance tells."""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from trysquare.init.snapshot import TESTS, join
from trysquare.spec.model import Contents, Words, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import TaskTable
from trysquare.spec.tasks import SOURCE_SUFFIXES, TEST_NAMES, resolve
from trysquare.suites.task_folder import TaskFolder

_NO_TEST = re.compile(r"(conftest|__)\.py$|(^|/)_*fixtures_*/")


class TestSetup:
    """Holds the commands from the command line, or else from the `[task]` of the scenario."""

    def __init__(
        self,
        tasks_folder: TaskFolder,
        command: str | None,
        setup: str | None,
        prepare: Sequence[str],
        report: str | None,
    ) -> None:
        self.report = report
        typed = Reader(Path("trysquare tasks"), Contents())
        self.command = typed.words(command, "--test-command") if command else ()
        self.keys: dict[str, Any] = {}
        """These keys go in each entry. The scenario's own are not copied, so that they stay in one place."""
        if setup:
            first, *arguments = typed.words(setup, "--setup")
            if script := typed.script(first, "--setup"):
                first = os.path.join(".", os.path.relpath(script, tasks_folder.folder))  # noqa: PTH118 - keeps ./
            self.keys["setup"] = shlex.join([first, *arguments])
        if prepare:
            self.keys["prepare"] = tuple(shlex.join(typed.words(step, "--prepare")) for step in prepare)
        self.task = task = tasks_folder.scenario.task if tasks_folder.scenario else TaskTable()
        self.inherited = TaskTable(
            install=task.install,
            install_files=task.install_files,
            setup=task.setup,
            prepare=task.prepare,
            network=task.network,
        )

    def fingerprint(self, reader: Reader) -> str:
        tables = (self.inherited, TaskTable(**self.keys))
        return digest(
            [
                self.command or self.task.test_command,
                self.report,
                [resolve(table, reader, "[task]") for table in tables],
            ]
        )


def with_tests(
    command: Words, files: Collection[str], known: Collection[str] = (), folder: str = ""
) -> Words:
    """Fill `{tests}` with the `known` tests, or else the likely ones, as runners choke on a fixture."""
    above = join(folder, "")
    paths = [PurePosixPath(name.removeprefix(above)) for name in files if name.startswith(above)]
    code = [path for path in paths if path.suffix in SOURCE_SUFFIXES and not _NO_TEST.search(str(path))]
    named = [path for path in code if any(fnmatchcase(path.name, name) for name in TEST_NAMES)]
    names = sorted(map(str, known or named or code or paths))
    tests = [f"./{name}" if name.startswith("-") else name for name in names]
    return tuple(part for word in command for part in (tests if word == TESTS else [word]))
