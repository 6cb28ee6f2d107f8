"""Finds the messages, keys and values that hidden tests expect of a solution, which no agent could guess."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from trysquare.suites.history import GENERATED
from trysquare.suites.source_text import SourceText
from trysquare.workspace.git import git

_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[-#+\d.]*[a-zT]|\\[nrt]|\n")
_WILDCARD = re.compile(r"(?:\\[dswb]|\.(?=[*+]))[*+]?\??|^\^|\$$")
# A string on such a line is a module, a test's title or a test's own complaint.
_NO_VALUE = re.compile(
    r"\s*(import\b|from\b|(\w+ )?\"[\w./-]+\"$|(it|test|describe)(\.\w+)?\(|t\.(Run|Fatal|Error|Log|Skip))"
    r"|.*\brequire\("
)
_JS_PATTERN = re.compile(r"[(,] */((?:\\.|[^/\\\n])+)/[a-z]* *[,)]")
_NUMBER = re.compile(r"(?<![\w.])\d\d+(?:\.\d+)?(?![\w.])")
_WANTED = re.compile(r"\b(want|expected)\w*\s*(:=|=(?!=)|:)")
_ERROR = re.compile(r"\b[A-Z]\w*(?:Error|Exception|Warning)\b")
_SHORTEST_PIECE = 8
_LONGEST_EXAMPLE = 300


def needed_literals(
    solution: Sequence[SourceText], tests: Sequence[SourceText], clone: Path, commit: str
) -> list[str]:
    """Return what both the solution's new lines and the tests spell out, and the etalon at `commit` lacks."""
    library, tests = [file for file in solution if file.is_library], [test for test in tests if test.is_code]
    expected = {piece for test in tests for text in _strings(test, test.added) for piece in _pieces(text)}
    shared = []
    for piece in (
        piece for file in library for text in _strings(file, file.added) for piece in _pieces(text)
    ):
        if piece in expected or any(_is_phrase_of(piece, other) for other in expected):
            shared.append(piece)
        else:
            shared += sorted(other for other in expected if _is_phrase_of(other, piece))
    shared += sorted(_added(_NUMBER, library) & _added(_NUMBER, tests))
    return [text for text in dict.fromkeys(shared) if not _is_in(clone, commit, text)]


def expected_outputs(
    solution: Sequence[SourceText], tests: Sequence[SourceText], clone: Path, commit: str
) -> list[str]:
    """Return the tests' new strings that the changed files put together, which show their form."""
    texts = (text for file in solution if file.is_library for text in _strings(file, range(len(file.code))))
    phrases = {piece for text in texts for piece in _pieces(text) if " " in piece}
    found = [
        text
        for test in tests
        if test.is_code
        for text in _strings(test, test.added)
        if len(text) <= _LONGEST_EXAMPLE and any(_is_phrase_of(phrase, text) for phrase in phrases)
    ]
    # A text that the code puts together piece by piece is known only by the name that the test gives it.
    wanted = (
        text
        for test in tests
        if test.is_code
        for text in _strings(test, [number for number in test.added if _WANTED.search(test.bare[number])])
    )
    found += [text for text in wanted if " " in text.strip() and len(text) <= _LONGEST_EXAMPLE]
    return [text for text in dict.fromkeys(found) if "\n" not in text and not _is_in(clone, commit, text)]


def expected_errors(solution: Sequence[SourceText], tests: Sequence[SourceText]) -> list[str]:
    """Return the classes of errors and warnings that the tests and the solution both newly name."""
    library = [file for file in solution if file.is_library]
    return sorted(_added(_ERROR, library) & _added(_ERROR, [test for test in tests if test.is_code]))


def is_stated(literal: str, text: str) -> bool:
    """Say whether the text has the literal, however its lines are wrapped."""
    before, after = (r"\b" * end.isalnum() for end in (literal[0], literal[-1]))
    return bool(re.search(before + r"\s+".join(map(re.escape, literal.split())) + after, text))


def _strings(file: SourceText, numbers: Collection[int]) -> Iterator[str]:
    lines = [number for number in sorted(numbers) if not _NO_VALUE.match(file.code[number])]
    yield from file.strings(lines)
    for number in () if file.is_python else lines:
        yield from _JS_PATTERN.findall(file.code[number])


def _pieces(text: str) -> list[str]:
    """Return the fixed parts of a string, a template or a regular expression."""
    parts = (part for piece in _PLACEHOLDER.split(text) for part in _WILDCARD.split(piece))
    plain = (re.sub(r"\\(\W)", r"\1", part).strip() for part in parts)
    return [part for part in plain if re.search(r"[^\W\d]{2}", part) and part.isprintable()]


def _is_phrase_of(part: str, whole: str) -> bool:
    """Say whether one text is in another by more than chance, which a short word could be."""
    is_telling = len(part) >= _SHORTEST_PIECE or part.startswith("--")
    return is_telling and part in whole and is_stated(part, whole)


def _added(pattern: re.Pattern[str], files: Sequence[SourceText]) -> set[str]:
    return {found for file in files for line in file.added for found in pattern.findall(file.bare[line])}


def _is_in(clone: Path, commit: str, text: str) -> bool:
    whole_word = ["-w"] if re.fullmatch(r"[\w.]+", text) else []
    search = ("grep", "-F", "-l", "-I", *whole_word, "-f", "-", commit, "--", *(f":!{g}" for g in GENERATED))
    return bool(git(clone, *search, stdin=text.encode(errors="replace"), accept=(0, 1)))
