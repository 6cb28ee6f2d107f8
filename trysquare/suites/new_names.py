"""Finds the names that a solution introduces and its hidden tests need, which no agent could guess."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from trysquare.suites.source_text import IDENTIFIER, SourceText
from trysquare.workspace.git import git

_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|unsafe|const|get|set) +)*"
)
_KEYWORDS = r"def|class|function\*?|fn|func(?: \([^)]*\))?|struct|enum|trait|type|interface|mod|macro_rules!"
DECLARATION = re.compile(
    rf"\s*{_MODIFIERS}(?:(?:{_KEYWORDS}) +(?P<named>\w+)"
    r"|(?:(?:let|var) +)?(?:[\w.]+\.)?(?P<assigned>\w+) *[=:] *(?:async +)?(?:function\b|\([^()]*\) *=>)"
    r"|(?!(?:if|for|while|switch|catch|match|return|func|function)\b)"
    r"(?P<method>\w+)\([^()]*\)(?:: [^{]+)? *\{\s*$)"
)
_TOP_LEVEL = re.compile(rf"{_MODIFIERS}(?:(?:let|var) +)?(\w+) *(?:[\w.*\[\]]+ *|:[^=]+)?=(?!=)")
# These are locals, parameters, fields, keys and variants. They matter only if a test reaches for them.
_INNER = re.compile(
    r"(\w+) *(?::(?!:)|=(?![=>]))|^\s+(\w+)(?: +[\w.*\[\]]+\s*$| *[,({]|\s*$)|\bas (\w+)"
    r"|\b(?:opt(?:ion)?s?|config|settings)\??\.(\w+)"
)
_REACHED = r"(?:\.|::){0}\b|[(,]\s*{0}=(?!=)|[{{,]\s*{0}\s*:(?![:=])|\bimport\b[^\n]*\b{0}\b"


def declared_name(line: str) -> str | None:
    """Return the function, method or type that starts on this line."""
    match = DECLARATION.match(line)
    return match[match.lastgroup] if match and match.lastgroup else None


def needed_names(
    solution: Sequence[SourceText], tests: Sequence[SourceText], clone: Path, commit: str
) -> dict[str, str]:
    """Return each name that the tests need and the etalon at `commit` lacks, with its file."""
    tests = [test for test in tests if test.is_code]
    code, bare = ("\n".join(line for t in tests for line in getattr(t, view)) for view in ("code", "bare"))
    # A test may reach a name through a string, as in `patch("pkg.helper")` or `require("./helper")`.
    in_paths = re.findall(r"""["'][\w@.-]*[./]([\w./-]+)["']|attr\([^,]+, *["'](\w+)""", code)
    used = set(IDENTIFIER.findall(f"{bare} {' '.join(map(' '.join, in_paths))}"))
    own = {declared_name(line) for line in bare.split("\n") if line[:1].strip()}
    assigned = set(re.findall(r"(?m)^\s*(?:(?:const|let|var|mut|for) +)*(\w+) *(?::?=(?!=)|in\b)", bare))
    found = {}
    for file in solution:
        for name, is_outer in _defined(file) if file.is_library else ():
            if name in used and name not in found:
                reached = re.search(_REACHED.format(re.escape(name)), bare)
                if reached or (is_outer and name not in own | assigned):
                    found[name] = str(file.path)
    # A name such as `__len__` is the language's own.
    unknown = absent_from(clone, commit, [name for name in found if not re.fullmatch(r"__\w+__", name)])
    return {name: found[name] for name in sorted(unknown)}


def _defined(file: SourceText) -> Iterator[tuple[str, bool]]:
    """Yield each name that the added lines define, and whether a test could use it bare."""
    if file.is_new and file.path.suffix != ".go":
        yield (
            (file.path.parent.name if file.path.stem in ("__init__", "index", "mod") else file.path.stem),
            True,
        )
    for line in (file.bare[number] for number in sorted(file.added)):
        if name := declared_name(line):
            yield name, bool(line[:1].strip()) or not line.lstrip().startswith(("const", "let", "var"))
            yield from ((word, False) for word in re.findall(r"[(,]\s*(\w+)(?=\s*[,)])", line))
        elif top := _TOP_LEVEL.match(line):
            yield top[1], True
        for match in _INNER.finditer(line):
            name = match[match.lastindex or 0]
            # In Go, the members of a `const (` block are indented, and tests of the package use them bare.
            yield name, file.path.suffix == ".go" and name[0].isupper() and "=" in line and ":=" not in line


def absent_from(clone: Path, commit: str, words: Collection[str]) -> set[str]:
    """Return the words that are in no file of the commit, and in no file's name."""
    if not words:
        return set()
    search = ("grep", "-F", "-w", "-o", "-h", "-I", "-f", "-", commit)
    hits = git(clone, *search, stdin="\n".join(words).encode(), accept=(0, 1)).decode(errors="replace")
    names = git(clone, "ls-tree", "-r", "--name-only", commit).decode(errors="replace")
    return set(words) - set(hits.split("\n")) - set(IDENTIFIER.findall(names))


def is_private(name: str, path: str) -> bool:
    return name.startswith("_") or (path.endswith(".go") and not name[0].isupper())
