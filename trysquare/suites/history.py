"""Lists a repository's commits, and parts each into its tests and the rest."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from trysquare.assay.globs import matches
from trysquare.spec.tasks import SOURCE_SUFFIXES, TEST_NAMES
from trysquare.suites.source_text import SourceText, patched_files
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.git import git, paths
from trysquare.workspace.manifests import manifests_among

TEST_GLOBS = (
    *(f"**/{folder}/" for folder in ("tests", "test", "__tests__", "testdata")),
    *(f"**/{name}" for name in (*TEST_NAMES, "conftest.py", "tests.py")),
    "spec/",
    "testing/",
)
_PROSE = (
    "*.md",
    "*.rst",
    "*.adoc",
    "doc/",
    "docs/",
    "**/CHANGE*",
    "**/NEWS*",
    "**/HISTORY*",
    "changelog.d/",
    "**/README*",
    "**/PKG-INFO",
)
GENERATED = ("*.lock", "*-lock.json", "*-lock.yaml", "**/go.sum")
_MOST_FILES = 300
_MOST_TEST_FILES = 20
_DIFF = ("diff-tree", "-r", "--no-renames")


class Dropped(Exception):
    """Says why a commit makes no task, in words that can follow a count."""


class Commit(Struct, frozen=True):
    id: str
    parents: list[str]


class CommitParts(Struct, frozen=True):
    message: str
    tests: dict[str, File]
    solution: bytes
    lines: dict[str, int]
    """This has the number of changed lines in each source file."""
    code: list[SourceText]
    documents: list[SourceText]
    test_changes: list[SourceText]


def commits(clone: Path, tip: str, base: str | None, since: datetime | None) -> list[Commit]:
    """Return the commits after `base` and up to `tip`, newest first."""
    limits = [*([f"^{base}"] if base else []), *([f"--since={since.isoformat()}"] if since else [])]
    lines = git(clone, "rev-list", "--parents", tip, *limits).decode().splitlines()
    return [Commit(first, parents) for first, *parents in map(str.split, lines)]


def split(
    clone: Path, commit: Commit, test_globs: Sequence[str], most_lines: int, within: Sequence[str]
) -> CommitParts:
    """Part a commit, or raise Dropped. If there are globs in `within`, it must change a source there."""
    if len(commit.parents) != 1:
        raise Dropped("is a merge, or has no parent")
    pair = (commit.parents[0], commit.id)
    fields = paths(git(clone, *_DIFF, "--raw", "-z", *pair))
    changed = {name: header.split() for header, name in zip(fields[::2], fields[1::2], strict=True)}
    tests = {name for name in changed if matches(name, test_globs)}
    rest = sorted(changed.keys() - tests)
    code = [name for name in rest if not matches(name, (*_PROSE, *GENERATED))]
    written = {name: (int(changed[name][1], 8), changed[name][3]) for name in sorted(tests)}
    written = {name: (mode, blob) for name, (mode, blob) in written.items() if mode}
    if not written:
        raise Dropped("adds or changes no test file")
    if sum(Path(name).suffix in SOURCE_SUFFIXES for name in written) > _MOST_TEST_FILES:
        raise Dropped(f"sweeps through more than {_MOST_TEST_FILES} test files")
    if not set(code).difference(manifests_among(code, None)):
        raise Dropped("changes no source")
    if within and not any(matches(name, within) for name in code):
        raise Dropped("changes no source under --path")
    if len(changed) > _MOST_FILES:
        raise Dropped(f"changes more than {_MOST_FILES} files")
    if any(
        mode not in (REGULAR, EXECUTABLE) or not name.isprintable() for name, (mode, _) in written.items()
    ):
        raise Dropped("has a test that is a link, or whose name cannot be written")
    counts = (line.split("\t", 2) for line in paths(_diff(clone, pair, code, "--numstat", "-z")))
    lines = {name: 0 if added == "-" else int(added) + int(removed) for added, removed, name in counts}
    if sum(lines.values()) > most_lines:
        raise Dropped(f"changes more than {most_lines} lines of source")
    whole = git(clone, "-c", "core.quotePath=false", *_DIFF, "--unified=1000000", *pair)
    files = patched_files(whole.decode(errors="replace"))
    return CommitParts(
        git(clone, "log", "-1", "--format=%B", commit.id).decode(errors="replace"),
        {name: File(mode, git(clone, "cat-file", "blob", blob)) for name, (mode, blob) in written.items()},
        _diff(clone, pair, rest, "--patch", "--binary"),
        lines,
        [file for file in files if str(file.path) in lines],
        [
            file
            for file in files
            if str(file.path) in rest and matches(str(file.path), _PROSE) and not file.is_code
        ],
        [file for file in files if str(file.path) in tests],
    )


def manifests_id(clone: Path, commit: str) -> str:
    blobs = dict(line.split("\t", 1)[::-1] for line in paths(git(clone, "ls-tree", "-r", "-z", commit)))
    return " ".join(blobs[name] for name in manifests_among(blobs, None))


def _diff(clone: Path, pair: tuple[str, str], names: Sequence[str], *options: str) -> bytes:
    return git(clone, "--literal-pathspecs", *_DIFF, *options, *pair, "--", *names)
