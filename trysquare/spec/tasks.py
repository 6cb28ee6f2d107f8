"""Reads what the agent is asked to do: one `[task]`, or a suite whose entries override its keys."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from trysquare.errors import Refusal
from trysquare.spec.cell_changes import Changes
from trysquare.spec.model import Hidden, Judging, Task, Words
from trysquare.spec.network import load_network
from trysquare.spec.reader import Reader
from trysquare.spec.schema import HiddenTable, ScenarioFile, TaskEntry, TasksFile, TaskTable
from trysquare.spec.strict import convert, read_bytes, read_toml

# Running the tests leaves these, which must not pass for work in a repository that does not ignore them.
CACHES = ("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache")
TEST_NAMES = ("test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb")
"""Test files have these names, wherever they lie."""
SOURCE_SUFFIXES = {
    *(".py", ".pyi", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".go", ".rs"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".java", ".kt", ".php", ".rb", ".sh", ".swift"),
}
# The last four count only at the root. Further down, they are as likely to be packages of the project.
_TEST_FOLDER = re.compile(
    r"(.*/)?(_*tests?_*|[^/]*[_.-]tests|testdata|testsuite)|testing|specs?|checks|hidden", re.I
)
_TEST_SCRIPT = re.compile(r"([\w.-]+/)*(run[_-]?)?tests?(\.\w+)?")
_NOT_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|^[-/]|/$")


class TaskDefaults(Struct):
    task: Task
    base: Changes
    """A cell may change these keys."""


class ListedTests(Struct, forbid_unknown_fields=True):
    """This is the content of the file that `hidden.listed` names."""

    FAIL_TO_PASS: Annotated[tuple[str, ...], Meta(min_length=1)]
    PASS_TO_PASS: tuple[str, ...] = ()


def task_entries(file: ScenarioFile, reader: Reader) -> list[tuple[TaskEntry, Reader]]:
    """Return the scenario's entries, each with the reader of the file that it stands in."""
    entries = [(entry, reader) for entry in file.tasks]
    if file.scenario.tasks:
        path = reader.path(file.scenario.tasks)
        listed = convert(read_toml(path, f"{reader.file}: [scenario] tasks"), TasksFile, path).tasks
        if not listed:
            raise Refusal(f"{path} has no [[tasks]] entry. Add one.")
        own_reader = Reader(path, reader.contents)
        entries += [(entry, own_reader) for entry in listed]
    return entries


def load_tasks(file: ScenarioFile, reader: Reader) -> dict[str, TaskDefaults]:
    shared = resolve(file.task, reader, "[task]")
    tasks = {}
    for entry, source in task_entries(file, reader):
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
    if table.install is not None:
        commands = (table.install,) if isinstance(table.install, str) else table.install
        keys["install"] = tuple(reader.program(command, f"{where} install") for command in commands)
    if table.setup is not None:
        keys["setup"] = reader.program(table.setup, f"{where} setup")
    if table.network is not None:
        keys["network"] = load_network(table.network, reader, f"{where} network")
    if table.solution is not None:
        path = reader.path(table.solution)
        patch = read_bytes(path, f"{reader.file}: {where} solution")
        keys["solution"] = reader.contents.add(whole_patch(patch), path)
    if table.hidden:
        keys["hidden"] = _hidden(table.hidden, reader, f"{where} hidden")
        keys["protected"] = table.hidden.protected
    return keys


def _hidden(table: HiddenTable, reader: Reader, where: str) -> Hidden:
    files, executable = reader.placed_files(table.files, f"{where} files")
    if not files:
        raise reader.refuse(f"{where} files", "is empty. Name the test files to put in the tree.")
    command: Words = reader.words(table.command, f"{where} command") if table.command else ()
    report = table.report
    if isinstance(report, str):
        parts = PurePosixPath(report).parts
        if not parts or {"/", ".."} & set(parts) or any("**" in part and part != "**" for part in parts):
            advice = 'Give the path of a JUnit file inside the tree, or a glob such as "reports/**/*.xml".'
            raise reader.refuse(f"{where} report", f"is {report!r}. {advice}")
    hidden = Hidden(files, executable, command, (), report)
    if table.listed is None:
        return hidden
    if report is False:
        raise reader.refuse(f"{where} listed", "needs each test's result. Remove `report = false`.")
    try:
        listed = msgspec.json.decode(reader.file_text(table.listed, f"{where} listed"), type=ListedTests)
    except msgspec.DecodeError as error:
        advice = 'Write it as {"FAIL_TO_PASS": ["a test"], "PASS_TO_PASS": []}.'
        raise reader.refuse(f"{where} listed", f"names {table.listed}: {error}. {advice}") from None
    return replace(hidden, fail_to_pass=listed.FAIL_TO_PASS, pass_to_pass=listed.PASS_TO_PASS)


def whole_patch(patch: bytes) -> bytes:
    """Give a patch its last line end, without which git takes it for corrupt."""
    return patch.removesuffix(b"\n") + b"\n"


def default_protected(files: Collection[str], command: Words) -> tuple[str, ...]:
    """Return globs for the tests and their fixtures. Sources are left out, or the work would be undone."""
    globs = {word.removeprefix("./") for word in command if "." in word and _TEST_SCRIPT.fullmatch(word)}
    for path in map(PurePosixPath, files):
        folder = next((above for above in path.parents if _TEST_FOLDER.fullmatch(str(above))), None)
        # A folder with a `src` of its own is a package, whatever it is called.
        if folder and "src" not in path.relative_to(folder).parts:
            globs.add(f"{folder}/")
        else:
            globs |= {str(path.with_name(name)) for name in TEST_NAMES if fnmatchcase(path.name, name)}
    return (*sorted(globs), "**/conftest.py")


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
    if "install_files" in keys and "install" not in keys:
        raise reader.refuse(where, "has `install_files`, but no `install` to give them to. Add the command.")
    shared = ("prompt", "install", "install_files", "setup", "history", "network")
    return TaskDefaults(task, {key: keys[key] for key in shared if key in keys})
