"""Drafts a request from a commit, without giving the answer away."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from trysquare.suites.new_names import declared_name
from trysquare.suites.source_text import SourceText

CUT = "[...]"
_DIFF = re.compile(
    r"(?m)^[ \t]*(diff --git |--- \S+.*\n[ \t]*\+\+\+ |@@ -\d).*(\n.+)*|^```diff\n(?s:.*?)^```"
)
_TRAILER = re.compile(
    r"(?im)^([\w-]+-(by|on|id)|PR-URL|cc): .*\n?|^\(cherry picked from .*\n?|^This reverts commit .*\n?"
)
# An agent with a network could fetch the change itself.
_POINTER = re.compile(
    r"https?://\S+/(commits?|pull|merge_requests|compare)/\S+|\b[0-9a-f]{40,64}\b| ?\(#\d+\)"
)
_SHORTEST_QUOTE = 12
_ITEM = re.compile(r"\s*[-*+|] |\[.*\]: ")
_LONGEST_NOTES = 4000
_LONGEST_TITLE = 72


def draft_prompt(
    message: str, documents: Sequence[SourceText], code: Sequence[SourceText], interface: str
) -> str:
    """Return a request, or nothing if the commit says nothing once the answer is taken out."""
    if not (
        request := without_answer(_POINTER.sub("", _TRAILER.sub("", message.replace("\r\n", "\n"))), code)
    ):
        return ""
    notes = []
    for file in documents:
        if text := without_answer(_POINTER.sub("", "".join(_changed_paragraphs(file))), code):
            cut = (
                text
                if len(text) <= _LONGEST_NOTES
                else text[:_LONGEST_NOTES].rpartition("\n")[0] + f"\n{CUT}"
            )
            notes.append(f"## What `{file.path}` will say\n\n{cut}")
    return "\n\n".join(filter(None, [request, *notes[:4], interface])) + "\n"


def _changed_paragraphs(file: SourceText) -> Iterator[str]:
    """Yield, whole, each paragraph and each item of a list to which a line was added."""
    starts = [n for n, line in enumerate(file.lines) if not n or not line.strip() or _ITEM.match(line)]
    for start, end in pairwise([*starts, len(file.lines)]):
        if any(number in file.added and file.lines[number].strip() for number in range(start, end)):
            yield "".join(f"{line}\n" for line in file.lines[start:end])


def without_answer(text: str, code: Sequence[SourceText]) -> str:
    """Return the text less any diff, and less the lines that the solution adds to the bodies of its code."""
    text = _DIFF.sub("", text.replace("\0", ""))
    old = {line.strip() for file in code for number, line in enumerate(file.code) if number not in file.added}
    added = {file.code[number].strip() for file in code for number in file.added} - old
    for line in sorted(added, key=lambda line: (-len(line), line)):
        # Plain words are a bare name, which a request may well need, as it does a signature.
        is_statement = re.search(r"[=(\[{;<>+*/%|&]|^return\b", line)
        is_signature = declared_name(line) and line.endswith((":", "{", "("))
        if len(line) >= _SHORTEST_QUOTE and is_statement and not is_signature:
            text = text.replace(line, CUT)
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return text if re.search(r"\w", text) else ""


def title_of(prompt: str) -> str:
    """Return the prompt's first line, short enough for a table."""
    line = " ".join("".join(filter(str.isprintable, prompt.strip().partition("\n")[0].expandtabs())).split())
    return line if len(line) <= _LONGEST_TITLE else f"{line[: _LONGEST_TITLE - 3].rstrip()}..."
