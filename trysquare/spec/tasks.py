"""Reads what the agent is asked to do: one `[task]`, or a suite whose entries override its keys."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from trysquare.errors import Refusal
from trysquare.spec.cell_changes import Changes
from trysquare.spec.model import Hidden, Judging, Task, Words
from trysquare.spec.network import load_network
from trysquare.spec.reader import Reader
from trysquare.spec.schema import HiddenTable, ScenarioFile, TaskEntry, TasksFile, TaskTable
from trysquare.spec.strict import convert, read_toml

# Running the tests leaves these, which must not pass for work in a repository that does not ignore them.
CACHES = ("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache")
TEST_NAMES = ("test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb")
"""Test files have these names, wherever they lie."""
# The last four count only at the root. Further down, they are as likely to be packages of the project.
_TEST_FOLDER = re.compile(
    r"(.*[/_.-])?tests?_*|(.*/)?(tests?[_-][^/]*|testdata|testsuite)|testing|specs?|checks|hidden", re.I
)
_TEST_SCRIPT = re.compile(r"([\w.-]+/)*(run[_-]?)?tests?(\.\w+)?")
# With any of these, a Python test run can exit 0 without having run a test.
_RUNNER_FILES = (
    *(f"**/{name}" for name in ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")),
    *(f"**/{name}" for name in ("sitecustomize.py", "usercustomize.py", "site-packages", "__pycache__")),
    *(f"{name}{end}" for name in ("pytest", "_pytest", "pluggy", "unittest") for end in (".py", ".pyc", "/")),
    "*-info/entry_points.txt",
)
_NOT_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|^[-/]|/$")


class TaskDefaults(Struct):
    task: Task
    base: Changes
    """A cell may change these keys."""


def load_tasks(file: ScenarioFile, reader: Reader) -> dict[str, TaskDefaults]:
    shared = resolve(file.task, reader, "[task]")
    entries = [(entry, reader) for entry in file.tasks]
    if file.scenario.tasks:
        path = reader.path(file.scenario.tasks)
        listed = convert(read_toml(path, f"{reader.file}: [scenario] tasks"), TasksFile, path).tasks
        if not listed:
            raise Refusal(f"{path} has no [[tasks]] entry. Add one.")
        own_reader = Reader(path, reader.contents)
        entries += [(entry, own_reader) for entry in listed]
    tasks = {}
    for entry, source in entries:
        if entry.id in tasks:
            raise source.refuse(f"[[tasks]] {entry.id!r}", "is declared twice. Give each task its own id.")
        tasks[entry.id] = load_entry(entry, shared, source)
    return tasks or {"": _task("", shared, reader, "[task]")}


def load_entry(entry: TaskEntry, shared: dict[str, Any], reader: Reader) -> TaskDefaults:
    where = f"[[tasks]] {entry.id!r}"
    keys = shared | resolve(entry, reader, where) | {"title": entry.title or ""}
    return _task(entry.id, keys, reader, where)


def resolve(table: TaskTable, reader: Reader, where: str) -> dict[str, Any]:
    """Return the keys that this table sets. Its paths are relative to the file that it stands in."""
    keys = {key: value for key in TaskTable.__struct_fields__ if (value := getattr(table, key)) is not None}
    if table.etalon and _NOT_A_REF.search(table.etalon):
        raise reader.refuse(f"{where} etalon", f"is {table.etalon!r}. Give a tag, or a commit's full id.")
    if table.prompt is not None:
        keys["prompt"] = reader.text(table.prompt, f"{where} prompt")
    if table.test_command is not None:
        keys["test_command"] = reader.words(table.test_command, f"{where} test_command")
    if table.prepare is not None:
        commands = (table.prepare,) if isinstance(table.prepare, str) else table.prepare
        keys["prepare"] = tuple(reader.words(command, f"{where} prepare") for command in commands)
    if table.setup is not None:
        keys["setup"] = reader.program(table.setup, f"{where} setup")
    if table.network is not None:
        keys["network"] = load_network(table.network, reader, f"{where} network")
    if table.solution is not None:
        keys["solution"] = reader.add_file(reader.path(table.solution), f"{where} solution")
    if table.hidden:
        keys["hidden"] = _hidden(table.hidden, reader, f"{where} hidden")
        keys["protected"] = table.hidden.protected
    return keys


def _hidden(table: HiddenTable, reader: Reader, where: str) -> Hidden:
    files, executable = reader.placed_files(table.files, f"{where} files")
    if not files:
        raise reader.refuse(f"{where} files", "is empty. Name the test files to put in the tree.")
    command: Words = reader.words(table.command, f"{where} command") if table.command else ()
    return Hidden(files, executable, command, ())


def default_protected(files: Collection[str], command: Words) -> tuple[str, ...]:
    """Return globs for what decides how the tests run. Sources are left out, or the work would be undone."""
    globs = {word.removeprefix("./") for word in command if "." in word and _TEST_SCRIPT.fullmatch(word)}
    for path in map(PurePosixPath, files):
        if folder := next((above for above in path.parents if _TEST_FOLDER.fullmatch(str(above))), None):
            globs.add(f"{folder}/")
        else:
            globs |= {str(path.with_name(name)) for name in TEST_NAMES if fnmatchcase(path.name, name)}
    return (*sorted(globs), *_RUNNER_FILES)


def _task(name: str, keys: dict[str, Any], reader: Reader, where: str) -> TaskDefaults:
    for key in ("repo", "etalon"):
        if key not in keys:
            raise reader.refuse(where, f"lacks {key!r}. Add it.")
    if hidden := keys.get("hidden"):
        if not (command := hidden.command or keys.get("test_command")):
            raise reader.refuse(f"{where} hidden", "has no command to run. Give it one, or set test_command.")
        protected = (
            default_protected(hidden.files, command) if keys["protected"] is None else keys["protected"]
        )
        hidden = replace(hidden, command=command, protected=protected)
    given = {key: keys[key] for key in ("test_command", "prepare", "scope") if key in keys}
    judging = Judging(**given, artefacts=keys.get("artefacts", CACHES), hidden=hidden)
    task = Task(name, keys["repo"], keys["etalon"], judging, keys.get("solution"), keys.get("title", ""))
    shared = ("prompt", "setup", "history", "network")
    return TaskDefaults(task, {key: keys[key] for key in shared if key in keys})
