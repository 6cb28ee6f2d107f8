"""Points a scenario at its suite, changing no other line of the file."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from trysquare.archive.files import write
from trysquare.spec.strict import read_text

_HIDDEN = "hidden_tests"
_HEADER = r"(?m)^[ \t]*\[\[?[ \t]*({})[ \t]*\]\]?[ \t]*(?:#.*)?$"
_VALUE = r"""\[(?:#.*|"[^"]*"|[^\]])*\]|"[^"\n]*"|'[^'\n]*'"""


class Edit(NamedTuple):
    table: str
    key: str
    value: str | list[str]
    number: int | None = None
    """In an array of tables, this is the place of the one to edit. It may be one past the last."""

    @property
    def line(self) -> str:
        values = [self.value] if isinstance(self.value, str) else self.value
        quoted = ", ".join(tomli_w.dumps({"v": value}).removeprefix("v = ").strip() for value in values)
        return f"{self.key} = {quoted if isinstance(self.value, str) else f'[{quoted}]'}"

    @property
    def header(self) -> str:
        return f"[{self.table}]" if self.number is None else f"[[{self.table}]]"

    def __str__(self) -> str:
        return f"{self.header} {self.line}"


def link_suite(path: Path, tasks_file: str) -> tuple[list[Edit], bool]:
    """Return the edits that the scenario needs in order to run the suite, and whether they were made.

    A scenario that names the suite already needs none: whatever else it says is the user's choice.
    """
    text = read_text(path, "scenario")
    wanted = tomllib.loads(text)
    if (named := wanted.get("scenario", {}).get("tasks")) and Path(named) == Path(tasks_file):
        return [], False
    edits = list(_edits(wanted, tasks_file))
    # Another suite, or a margin in the units of another criterion, needs a person's decision.
    verdict = wanted["verdict"]
    if named or wanted.get("tasks") or ("margin" in verdict and verdict["criterion"] != _HIDDEN):
        return edits, False
    edited = text
    for edit in edits:
        edited = _in_text(edited, edit)
        _in_document(wanted, edit)
    # A file with no comment loses nothing by being written anew.
    for candidate in (edited, *([] if "#" in text else [tomli_w.dumps(wanted)])):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(candidate) == wanted:
                write(path.resolve(), candidate.encode())
                return edits, True
    return edits, False


def _edits(scenario: dict[str, Any], tasks_file: str) -> Iterator[Edit]:
    verdict, tables = scenario["verdict"], scenario["validation"]
    yield Edit("scenario", "tasks", tasks_file)
    if not any(_HIDDEN in table.get("metrics", ()) for table in tables):
        number = next((n for n, table in enumerate(tables) if table.get("mode") == "checks"), len(tables))
        metrics = tables[number].get("metrics", []) if number < len(tables) else []
        if number == len(tables):
            yield Edit("validation", "mode", "checks", number)
        # The visible tests of an old commit may fail for good, or be the very ones that its change outdates.
        if verdict["criterion"] == "tests" and "tests" not in (
            *verdict.get("validity", ()),
            *verdict.get("also", ()),
        ):
            metrics = [metric for metric in metrics if metric != "tests"]
        yield Edit("validation", "metrics", [*metrics, _HIDDEN], number)
    if verdict["criterion"] != _HIDDEN:
        yield Edit("verdict", "criterion", _HIDDEN)
    if verdict.get("better") == "lower":
        yield Edit("verdict", "better", "higher")
    if "claim" not in verdict:
        yield Edit("verdict", "claim", "these_tasks")


def _in_document(document: dict[str, Any], edit: Edit) -> None:
    if edit.number is None:
        document.setdefault(edit.table, {})[edit.key] = edit.value
        return
    tables = document[edit.table]
    tables += [{}] if edit.number == len(tables) else []
    tables[edit.number][edit.key] = edit.value


def _in_text(text: str, edit: Edit) -> str:
    headers = list(re.finditer(_HEADER.format(edit.table), text))
    if (number := edit.number or 0) >= len(headers):
        return f"{text.rstrip()}\n\n{edit.header}\n{edit.line}\n"
    start = headers[number].end()
    following = re.compile(_HEADER.format(r"[^\]\n]+")).search(text, start)
    pair = re.compile(rf"(?m)^[ \t]*({edit.key}[ \t]*=[ \t]*(?:{_VALUE}))")
    if found := pair.search(text, start, following.start() if following else len(text)):
        return text[: found.start(1)] + edit.line + text[found.end(1) :]
    if edit.key == "metrics":  # It follows the `mode` of a table that has just been added.
        return f"{text.rstrip()}\n{edit.line}\n"
    return f"{text[:start]}\n{edit.line}{text[start:]}"
