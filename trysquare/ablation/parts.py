"""Splits a rules file into parts, and puts it together again with some of them left out."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import count
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from trysquare.report.text import plain, shortened

By = Literal["heading", "bullet"]

_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w-]+:(.*\n)+?---[ \t]*(\n|$)")
_OPENING = "(before the first heading)"


class Part(NamedTuple):
    title: str
    lines: frozenset[int]
    headings: frozenset[int]
    """These are the lines of the headings above it, which stay as long as anything under them does."""
    tokens: int


class Rules:
    """Holds a Markdown file's parts. Its front matter, and a heading with nothing under it, are in none."""

    def __init__(self, text: str, by: By) -> None:
        self._lines = re.findall(r".*\n|.+", text)
        self.parts: list[Part] = []
        for words, lines, own, above in self._pieces(text, by):
            if any(self._lines[line].strip() for line in lines):
                size = sum(len(self._lines[line].encode()) for line in (*lines, *own))
                part = Part(self._title(words), frozenset(lines), frozenset(above), math.ceil(size / 4))
                self.parts.append(part)

    def _title(self, words: str) -> str:
        """Return a short title that no earlier part has."""
        title, taken = shortened(plain(words).strip(), 80) or "(untitled)", {p.title for p in self.parts}
        return next(own for n in count(1) if (own := f"{title} ({n})" if n > 1 else title) not in taken)

    def text(self, kept: Collection[Part]) -> str:
        """Return the file with only these parts."""
        every, staying = ({n for p in parts for n in p.lines | p.headings} for parts in (self.parts, kept))
        return "".join(line for n, line in enumerate(self._lines) if n in staying or n not in every)

    def _pieces(self, text: str, by: By) -> Iterator[tuple[str, set[int], range, set[int]]]:
        """Yield each piece's title, its lines, those of its own heading and those of all above it."""
        start = found[0].count("\n") if (found := _FRONT_MATTER.match(text)) else 0
        tokens = MarkdownIt().parse("\n" * start + "".join(self._lines[start:]))
        headings = [(0, _OPENING, range(start, start)), *self._blocks(tokens, "heading_open", 0)]
        bullets = list(self._blocks(tokens, "list_item_open", 1)) if by == "bullet" else []
        ends = [*(lines.start for *_, lines in headings[1:]), len(self._lines)]
        above: dict[int, range] = {}
        for (depth, title, own), end in zip(headings, ends, strict=True):
            above = {level: lines for level, lines in above.items() if level < depth} | {depth: own}
            over = {line for lines in above.values() for line in lines}
            items = [(first, lines) for _, first, lines in bullets if own.stop <= lines.start < end]
            yield title, set(range(own.stop, end)).difference(*(lines for _, lines in items)), own, over
            yield from ((first, set(lines), range(0), over) for first, lines in items)

    def _blocks(self, tokens: list[Token], kind: str, level: int) -> Iterator[tuple[int, str, range]]:
        """Yield the depth, the first words and the lines of each outermost heading or bullet."""
        for place, token in enumerate(tokens):
            if (token.type, token.level) == (kind, level) and token.map:
                start, end = token.map
                words = next(
                    (own.content for own in tokens[place + 1 : place + 3] if own.type == "inline"), ""
                )
                if kind == "heading_open":
                    while end < len(self._lines) and not self._lines[end].strip():
                        end += 1
                    yield int(token.tag[1]), words, range(start, end)
                else:
                    yield 0, words, range(start, end)
