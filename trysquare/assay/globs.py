"""Gives a glob one meaning, wherever a scenario or a validator has one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cache


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Say whether any of the globs covers the path.

    `*` also crosses folders, each `**/` may stand for no folder, and a folder covers all that it holds.
    """
    return any(_compiled(pattern).fullmatch(path) for pattern in patterns)


@cache
def _compiled(glob: str) -> re.Pattern[str]:
    glob = glob.removeprefix("./").strip("/")
    # The last two characters of a translation tie it to the end of the text.
    parts = [translate(part)[:-2] for part in re.split(r"(?<![^/])(?:\*\*/)+", "*" if glob == "." else glob)]
    # A name with brackets in it also stands for itself.
    return re.compile(f"(?:{re.escape(glob)}|{'(?:.*/)?'.join(parts)})(?:/.*)?", re.DOTALL)


def is_artefact(path: str, patterns: Iterable[str]) -> bool:
    return any(matches(part, patterns) for part in (path, *path.split("/")))
