"""Finds the `@path` imports of a rules file, and writes them out so that every agent gets them."""

import re
from pathlib import Path
from typing import NamedTuple

from trysquare.spec.strict import read_text

DEEPEST_IMPORT = 5
_CODE_OR_IMPORT = re.compile(
    r"^[ \t]*(```|~~~).*?^[ \t]*\1|`[^`\n]*`|<!--.*?-->|(?<![^\s(*])@(?P<path>(?:\\ |[^\s#*)])*\w)",
    re.DOTALL | re.MULTILINE,
)


class Rules(NamedTuple):
    """Holds the text of a `context` or a `context_append`."""

    written: str
    with_imports: str


def imports(text: str) -> list[str]:
    """Return the relative paths that a text imports. Code and comments import nothing."""
    return list(filter(None, map(_path, _CODE_OR_IMPORT.finditer(text))))


def write_out(text: str, file: Path, where: str) -> str:
    """Return the text of `file`, followed by each file that it imports from beside it, once."""
    texts, seen = [], {file.resolve()}

    def add(heading: str, text: str, folder: Path, depth: int) -> None:
        names = [name for name in imports(text) if depth and len(name) < 250 and (folder / name).is_file()]
        # Without its @, the name cannot also import a file of the task's tree.
        texts.append(heading + _CODE_OR_IMPORT.sub(lambda m: m[0][1:] if _path(m) in names else m[0], text))
        for name in names:
            if (path := (folder / name).resolve()) not in seen:
                seen.add(path)
                add(f"Contents of {name}:\n\n", read_text(path, where), path.parent, depth - 1)

    add("", text, file.parent, DEEPEST_IMPORT)
    return "\n".join(part.rstrip("\n") + "\n" for part in texts) if texts[1:] else text


def _path(match: re.Match[str]) -> str:
    path = (match["path"] or "").replace("\\ ", " ")
    return "" if path.startswith(("/", "~")) else path
