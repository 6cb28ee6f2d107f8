"""Drafts a request from a commit's message, without giving the answer away."""

import re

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


def draft_prompt(message: str, patch: str) -> str:
    """Return the message without what gives the answer away, which may leave nothing."""
    text = _POINTER.sub("", _TRAILER.sub("", _DIFF.sub("", message.replace("\r\n", "\n"))))
    lines = patch.splitlines()
    old = {line[1:].strip() for line in lines if line.startswith(("-", " "))}
    added = {line[1:].strip() for line in lines if line.startswith("+") and not line.startswith("+++ ")} - old
    for line in sorted(added, key=lambda line: (-len(line), line)):
        # Plain words are a comment or a bare name, which a request may well need.
        if len(line) >= _SHORTEST_QUOTE and re.search(r"[=(\[{;<>+*/%|&]|^return\b", line):
            text = text.replace(line, CUT)
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"{text}\n" if re.search(r"\w", text) else ""
