"""Reads source code as text, in the common languages: its comments, its strings and a patch's new lines."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from trysquare.spec.tasks import SOURCE_SUFFIXES

IDENTIFIER = re.compile(r"(?<![\w\\])[^\W\d]\w*")
_QUOTED = r"""(?P<text>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`)"""
_WITH_HASHES = re.compile(rf"""(?s)r?\"\"\".*?\"\"\"|r?'''.*?'''|#[^\n]*|{_QUOTED}""")
# In Rust, a quote that opens a lifetime is never closed.
_WITH_SLASHES = re.compile(rf"(?s)/\*.*?\*/|//[^\n]*|(?P<lifetime>(?<=[&<])'\w+\b(?!'))|{_QUOTED}")
_SAMPLES = {"example", "examples", "benches", "benchmarks"}
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class SourceText:
    """A file's lines, or some of them. `added` has the numbers of those that a change added, from 0."""

    def __init__(self, path: str, lines: list[str], added: set[int], *, is_new: bool = False) -> None:
        self.path = PurePosixPath(path)
        self.lines = lines
        self.added = added
        self.is_new = is_new
        self.is_code = self.path.suffix in SOURCE_SUFFIXES
        self.is_library = self.is_code and _SAMPLES.isdisjoint(self.path.parts[:1])
        """This says whether a test could use what the file defines."""
        self.is_python = self.path.suffix in (".py", ".pyi")
        self._tokens = _WITH_HASHES if self.is_python or self.path.suffix in (".sh", ".rb") else _WITH_SLASHES
        self.code = self._blanked(strings=False)
        """The lines with spaces in place of comments and docstrings."""
        self.bare = self._blanked(strings=True)
        """The lines with spaces in place of strings too."""

    @classmethod
    def whole(cls, path: str, data: bytes) -> "SourceText":
        lines = data.decode(errors="replace").split("\n")
        return cls(path, lines, set(range(len(lines))))

    def strings(self, numbers: Iterable[int]) -> list[str]:
        """Return what stands between quotes on these lines."""
        code = "\n".join(self.code[number] for number in numbers)
        return [match["text"][1:-1] for match in self._tokens.finditer(code) if match["text"]]

    def _blanked(self, *, strings: bool) -> list[str]:
        def blank(match: re.Match[str]) -> str:
            kept = match.lastgroup == "lifetime" or (match["text"] and not strings)
            return match[0] if kept else re.sub(r"[^\n]", " ", match[0])

        return self._tokens.sub(blank, "\n".join(self.lines)).split("\n") if self.is_code else self.lines


class _Hunks(NamedTuple):
    lines: list[str]
    added: set[int]
    is_new: bool


def patched_files(patch: str) -> list[SourceText]:
    """Return what a patch shows of each file as it leaves it."""
    files: dict[str, _Hunks] = {}
    current, is_new, to_come = _Hunks([], set(), False), False, 0
    for line in patch.replace("\r\n", "\n").split("\n"):
        if to_come and not line.startswith(("-", "\\")):
            current.added.update([len(current.lines)] if line.startswith("+") else [])
            current.lines.append(line[1:])
            to_come -= 1
        elif hunk := _HUNK.match(line):
            to_come = int(hunk[2] or 1)
        elif line.startswith("--- "):
            is_new = line.startswith("--- /dev/null")
        elif line.startswith("+++ "):
            path = line[4:].partition("\t")[0].strip('"').partition("/")[2]
            current = files.setdefault(path, _Hunks([], set(), is_new))
    return [SourceText(path, h.lines, h.added, is_new=h.is_new) for path, h in files.items() if h.added]
