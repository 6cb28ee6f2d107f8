"""Shows how the request that one cell's model received differs from the reference's."""

import difflib
import json
from collections.abc import Callable, Iterator

from trysquare.rehearsal.script import Received

_MOST_LINES = 8
_WIDTH = 100

Tidy = Callable[[str], str]
"""Such a function takes out of a text what changes with every launch."""


def summary(received: Received) -> Iterator[str]:
    yield _row("model", received.model)
    yield _row("thinking", received.thinking or "none")
    yield _row("tools", ", ".join(received.tools) or "none")


def differences(received: Received, reference: Received, tidy: Tidy, *, full: bool) -> Iterator[str]:
    for label in ("model", "thinking"):
        ours, theirs = getattr(received, label), getattr(reference, label)
        if ours != theirs:
            yield _row(label, f"{theirs or 'none'} -> {ours or 'none'}")
    tools = [f"+{name}" for name in received.tools if name not in reference.tools]
    tools += [f"-{name}" for name in reference.tools if name not in received.tools]
    for name in sorted(received.tools.keys() & reference.tools.keys()):
        if tidy(json.dumps(received.tools[name])) != tidy(json.dumps(reference.tools[name])):
            tools.append(f"~{name}")
    if tools:
        yield _row("tools", " ".join(tools))
    yield from _text("system", tidy(reference.system), tidy(received.system), full)
    before, after = (tidy("\n".join(request.messages)) for request in (reference, received))
    yield from _text("messages", before, after, full)


def _text(label: str, before: str, after: str, full: bool) -> Iterator[str]:
    diff = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[2:]
    added, removed = (
        [f"{sign} {line[1:]}" for line in diff if line[0] == sign and line[1:].strip()] for sign in "+-"
    )
    if not (added or removed):
        return
    yield _row(label, f"lines: {len(added)} added, {len(removed)} removed")
    for lines in (removed, added):
        for line in lines if full else lines[:_MOST_LINES]:
            yield _row("", line if full or len(line) <= _WIDTH else f"{line[:_WIDTH]}...")
        if not full and len(lines) > _MOST_LINES:
            yield _row("", f"  and {len(lines) - _MOST_LINES} more; --full shows them")


def _row(label: str, text: str) -> str:
    return f"    {label:<9} {text}"
