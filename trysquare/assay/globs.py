"""One meaning for a glob, wherever a scenario or a validator gives one."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(path: str, patterns: Iterable[str]) -> bool:
    """`*` also crosses folders, `**/` may stand for none, and a folder covers all that it holds."""
    for written in patterns:
        pattern = written.removeprefix("./").strip("/")
        if pattern == "." or f"{path}/".startswith(f"{pattern}/"):
            return True
        for form in {pattern, pattern.replace("/**/", "/").removeprefix("**/")}:
            if fnmatchcase(path, form) or fnmatchcase(path, f"{form}/*"):
                return True
    return False


def is_artefact(path: str, patterns: Iterable[str]) -> bool:
    return any(matches(part, patterns) for part in (path, *path.split("/")))
