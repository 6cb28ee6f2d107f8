"""Finds the tests that a file declares, by reading it. This serves where they cannot be seen to pass."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

_JAVASCRIPT = re.compile(r"""(?m)^[ \t]*(?:it|test)\(\s*(?:'([^'\\\n]+)'|"([^"\\\n]+)")\s*,""")
_PATTERNS = {
    ".go": re.compile(r"(?m)^func (Test\w*)\(\w+ \*testing\.T\)"),
    ".rs": re.compile(r"(?m)(?<!\]\n)^[ \t]*#\[test\]\s*(?:#\[should_panic.*\s*)?(?:pub )?fn (\w+)"),
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"), _JAVASCRIPT),
}


def declared_tests(path: str, data: bytes) -> set[str]:
    """Return the names of the file's tests, less those that are plainly marked to be skipped."""
    file = PurePosixPath(path)
    if fnmatchcase(file.name, "test*.py") or fnmatchcase(file.name, "*_test.py"):
        with suppress(SyntaxError, ValueError):
            return set(_python_tests(ast.parse(data).body))
    pattern = _PATTERNS.get(file.suffix)
    return (
        {match[match.lastindex or 0] for match in pattern.finditer(data.decode(errors="replace"))}
        if pattern
        else set()
    )


def is_named(test: str, declared: str) -> bool:
    """Say whether a reported test is the declared one, or one of its parameters or subtests."""
    return declared in test and bool(re.search(rf"(^|[:. ]){re.escape(declared)}($|[\[/])", test))


def is_held(test: str, path: str, declared: Collection[str]) -> bool:
    """Say whether a reported test is one of this file's, which declares these names."""
    file = PurePosixPath(path)
    if file.suffix in (".go", ".rs"):  # Their runners name the package or the crate, and not the file.
        return test.startswith(path) or any(is_named(test, name) for name in declared)
    as_module = file.suffix == ".py" and "/" not in test and f".{file.stem}." in f".{test.replace('::', '.')}"
    return as_module or test.startswith(path)


def _python_tests(body: Sequence[ast.stmt]) -> Iterator[str]:
    for node in body:
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if any(re.search("skip|xfail|expectedFailure|fixture", ast.unparse(d)) for d in node.decorator_list):
            continue
        if not isinstance(node, ast.ClassDef):
            yield from [node.name] if node.name.startswith("test") else []
        elif node.name.startswith("Test") or node.bases:
            yield from _python_tests(node.body)
