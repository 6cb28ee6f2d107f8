"""Writes the section of a prompt that gives the names and texts which the hidden tests rely on."""

import re
from collections.abc import Iterator, Mapping, Sequence

from trysquare.suites.new_names import declared_name
from trysquare.suites.source_text import IDENTIFIER, SourceText

HEADING = "## Interface"
_CONSTRUCTORS = ("__init__", "__new__", "constructor")
_CONTAINER = re.compile(r"\b(class|impl|trait|interface|mod)\b|= *\{")
_MOST_EXAMPLES = 12


def interface(
    solution: Sequence[SourceText],
    tests: Sequence[SourceText],
    needed: Mapping[str, str],
    literals: Sequence[str] = (),
    examples: Sequence[str] = (),
    errors: Sequence[str] = (),
) -> str:
    """Return the section, or nothing. `needed` has the new names, each with its file."""
    used = {word for test in tests for n in test.added for word in IDENTIFIER.findall(test.code[n])}
    parts = []
    for file in (
        file for file in solution if file.is_library and not file.path.name.endswith((".pyi", ".d.ts"))
    ):
        if signatures := "\n\n".join(_signatures(file, used | needed.keys())):
            parts.append(f"In `{file.path}`:\n\n```\n{signatures}\n```")
    given = set(IDENTIFIER.findall("\n".join(parts)))
    if others := [f"- `{name}`, in `{path}`" for name, path in needed.items() if name not in given]:
        parts.append("\n".join(["New names:\n", *others]))
    examples = [text for text in examples if text not in literals][:_MOST_EXAMPLES]
    for lead, texts in (
        ("New messages, keys or values contain these exact texts:", literals),
        ("These outputs show the form that is expected:", examples),
        ("The new cases expect these errors or warnings:", errors),
    ):
        if texts:
            parts.append("\n".join([f"{lead}\n", *(f"- {quoted(text)}" for text in texts)]))
    return "\n\n".join([HEADING, "The tests rely on the following.", *parts]) if parts else ""


def quoted(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _signatures(file: SourceText, used: set[str]) -> Iterator[str]:
    """Yield each new or changed declaration that the tests use, with its documentation but no body."""
    shown_owner = None
    for start, line in enumerate(file.bare):
        if not (name := declared_name(line)):
            continue
        end, column = _end_of_signature(file, start)
        if file.added.isdisjoint(range(start, end + 1)):
            continue
        owner = _enclosing(file, start)
        if not _is_reachable(file, owner, used):
            continue
        is_special = name in _CONSTRUCTORS or re.fullmatch(r"__\w+__", name)
        if (declared_name(file.bare[owner]) if is_special and owner is not None else name) not in used:
            continue
        lines = [*file.code[start:end], file.code[end][:column].rstrip()]
        lines = [*_comment_above(file, start), *lines, *_docstring_below(file, end)]
        if owner is not None and owner != shown_owner:
            lines.insert(0, file.code[owner].rstrip(" {"))
        shown_owner = owner if owner is not None else start
        yield "\n".join(lines)


def _is_reachable(file: SourceText, block: int | None, used: set[str]) -> bool:
    """Say whether a block's members are interface. Those of a function, or of a helper class, are the fix."""
    if block is None:
        return True
    line = file.bare[block]
    is_helper = block in file.added and used.isdisjoint(IDENTIFIER.findall(_CONTAINER.sub("", line)))
    return (
        bool(_CONTAINER.search(line)) and not is_helper and _is_reachable(file, _enclosing(file, block), used)
    )


def _end_of_signature(file: SourceText, start: int) -> tuple[int, int]:
    """Return the line and the column at which a declaration's body begins."""
    depth, opener = 0, ":" if file.is_python else r"(?<!interface)\{|=>|;"
    for number in range(start, len(file.bare)):
        for match in re.finditer(rf"(?P<body>{opener})|[(\[]|[)\]]", file.bare[number]):
            if match["body"] and not depth:
                return number, match.end() if file.is_python else match.start()
            depth += 0 if match["body"] else 1 if match[0] in "([" else -1
        if depth <= 0:
            return number, len(file.bare[number])
    return start, len(file.bare[start])


def _enclosing(file: SourceText, number: int) -> int | None:
    """Return the line that opens the block around this one, going by indentation."""
    depth = _indent(file.bare[number])
    # A line that closes a bracket is the end of a longer one.
    starts = (n for n in range(number - 1, -1, -1) if file.bare[n].strip()[:1] not in ("", ")", "]"))
    above = (n for n in starts if _indent(file.bare[n]) < depth)
    return next(above, None) if depth else None


def _comment_above(file: SourceText, start: int) -> list[str]:
    """Return the comments and the decorators that stand right above a declaration."""
    end = (
        start - 1 if start and not file.lines[start - 1].strip() and "*/" in file.lines[start - 2] else start
    )
    first = end
    while first and file.lines[first - 1].strip() and file.code[first - 1].strip()[:1] in ("", "@"):
        first -= 1
    return file.lines[first:end]


def _docstring_below(file: SourceText, end: int) -> list[str]:
    below = "\n".join(file.lines[end + 1 : end + 80])
    found = re.match(r"(?s)\s*r?(\"\"\"|''').*?\1", below) if file.is_python else None
    return found[0].split("\n") if found else []


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
