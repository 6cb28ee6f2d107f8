"""Helps to write sentences, and to show any text safely in a terminal or in Markdown."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache

from trysquare.archive.records import Row

# Control characters, lone surrogates, what XML forbids, and what reorders the text around it.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_MARKUP = re.compile(
    r"""[\\`\[\]|~$\#]
    | (?<!\s)\* | \*(?!\s|$)      # A star between spaces is already literal, and so is
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore within a word.
    | ^[-+=](?=[-=\s]|$)
    | :(?=//) | (?<=www)\.""",
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](\s|$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def plain(text: str) -> str:
    """Return the text printable and on one line."""
    return printable(text).replace("\n", " ").replace("\t", " ")


def markdown(text: object) -> str:
    return _escaped(str(text))


@cache
def _escaped(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", plain(text).strip()).translate(_ENTITIES)
    return _LIST_NUMBER.sub(r"\g<0>\\", escaped)


def unbroken(sentence: str) -> str:
    """Join each number's thousands with spaces at which no line can end."""
    return re.sub(r"(?<=\d) (?=\d{3}\b)", "\u00a0", sentence)


def width(text: str) -> int:
    """Return how many columns the text takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quoted(name: str) -> str:
    return f"“{name}”"


def run_label(row: Row, titles: Mapping[str, str]) -> str:
    return f"{titles.get(row.task or '', row.task or '')} #{row.repetition}".strip()


def listed(items: Iterable[str], most: int = 6) -> str:
    items = list(items)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def paragraphs(text: str) -> list[tuple[bool, str]]:
    """Return a Markdown file's blocks as plain text, each with whether it is a heading."""
    spaced = re.sub(r"(?m)^(#+ .*)$", r"\n\1\n", printable(text))
    blocks = (" ".join(block.split()) for block in re.split(r"\n\s*\n|\n(?=\s*(?:[-*+]|\d+\.) )", spaced))
    return [(bool(re.match("#+ ", block)), re.sub("^#+ ", "", block)) for block in blocks if block]
