"""Combines what a cell changes: its own keys, its presets' and its axis values'."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from trysquare.errors import suggestion
from trysquare.spec.model import Brick
from trysquare.spec.network import load_network
from trysquare.spec.reader import Reader
from trysquare.spec.rule_imports import Rules
from trysquare.spec.schema import AgentFilesTable, Delta, Text

Changes = dict[str, Any]
"""Changes are held by key with their files read, so two ways of writing the same thing are equal."""

_ADD_UP = ("harness", "context_append", "description")
_TEXTS = ("prompt", "prompt_template", "system")
RULES_KEYS = ("context", "context_append")


class FilesSource(NamedTuple):
    """Says where a cell's `agent_files` come from: a ref of the task's repository, or a folder."""

    ref: str | None
    path: Path | None
    also: tuple[str, ...]


class Deltas:
    def __init__(self, presets: dict[str, Delta], bricks: dict[str, Brick], reader: Reader) -> None:
        self._tables = presets
        self._bricks = bricks
        self._reader = reader
        self.presets: dict[str, Changes] = {}
        for name in presets:
            self._preset(name, "[presets]", ())

    def resolve(self, delta: Delta, where: str, within: tuple[str, ...] = ()) -> Changes:
        own = self._own(delta, where)
        used = [(f"preset {name!r}", self._preset(name, where, within)) for name in delta.use]
        return overlay(self.combine(used, where, settled=own), own)

    def combine(self, parts: Sequence[tuple[str, Changes]], where: str, settled: Changes) -> Changes:
        """Merge named parts of equal rank, and refuse two that disagree on a key that is not `settled`."""
        merged: Changes = {}
        for name, part in parts:
            for key in sorted(part.keys() & merged.keys() - settled.keys() - set(_ADD_UP)):
                if part[key] != merged[key]:
                    first = next(other for other, changes in parts if key in changes)
                    raise self._reader.refuse(
                        where,
                        f"gets {key!r} from both {first} and {name}, which disagree. "
                        f"Drop one, or declare a variant that sets {key!r} itself.",
                    )
            merged = overlay(merged, part)
        return merged

    def _preset(self, name: str, where: str, within: tuple[str, ...]) -> Changes:
        if name not in self._tables:
            raise self._reader.refuse(
                where, f"uses an unknown preset {name!r}. {suggestion(name, self._tables)}"
            )
        if name in within:
            raise self._reader.refuse(where, f"uses {name!r}, which uses it in turn. Break the circle.")
        if name not in self.presets:
            self.presets[name] = self.resolve(self._tables[name], f"[presets.{name}]", (*within, name))
        return self.presets[name]

    def _own(self, delta: Delta, where: str) -> Changes:
        reader = self._reader
        own = {key: value for key, value in msgspec.structs.asdict(delta).items() if value not in (None, ())}
        for key in (*_TEXTS, *RULES_KEYS):
            if key in own:
                own[key] = (reader.text if key in _TEXTS else self._rules)(own[key], f"{where} {key}")
        if (by_task := own.pop("context_by_task", None)) is not None:
            if "context" in own:
                raise reader.refuse(where, "has both `context` and `context_by_task`. Keep one.")
            own["context"] = {
                task: self._rules(value, f"{where} context_by_task.{task}") for task, value in by_task.items()
            }
        if delta.agent_files:
            own["agent_files"] = self._source(delta.agent_files, f"{where} agent_files")
        for key, read in (("command", reader.agent_program), ("setup", reader.program)):
            if key in own:
                own[key] = read(own[key], f"{where} {key}")
        if delta.network is not None:
            own["network"] = load_network(delta.network, reader, f"{where} network")
        for key in own.keys() & {"context_append", "description"}:
            own[key] = (own[key],)
        for name in delta.harness:
            if name not in self._bricks:
                raise reader.refuse(
                    f"{where} harness", f"has no brick {name!r}. {suggestion(name, self._bricks)}"
                )
        if "{prompt}" not in own.get("prompt_template", "{prompt}"):
            raise reader.refuse(f"{where} prompt_template", "leaves the task out. Put {prompt} in it.")
        return {key: value for key, value in own.items() if key not in ("use", "name")}

    def _rules(self, value: Text | bool, key: str) -> Rules | bool:
        if value is True:
            raise self._reader.refuse(key, "cannot be true. Give text or a file, or false for no rules.")
        return value if value is False else self._reader.rules(value, key)

    def _source(self, table: AgentFilesTable | bool, key: str) -> FilesSource:
        refuse = self._reader.refuse
        if isinstance(table, bool) or bool(table.ref) == bool(table.path):
            raise refuse(key, 'must be { ref = "BRANCH" }, { path = "FOLDER" }, or false for no files.')
        if table.ref and not re.fullmatch(r"[^-\s:\0][^\s:\0]*", table.ref):
            raise refuse(key, f"has the ref {table.ref!r}. Give a branch, a tag or a commit.")
        for glob in table.also:
            if glob.startswith(("/", "~")) or ".." in glob.split("/"):
                raise refuse(key, f"has {glob!r} in `also`. Give a path from the top of the repository.")
        path = self._reader.path(table.path) if table.path else None
        return FilesSource(table.ref, path, tuple(sorted(set(table.also))))


def overlay(below: Changes, above: Changes) -> Changes:
    added = {
        key: tuple(dict.fromkeys(below[key] + above[key])) for key in _ADD_UP if key in below and key in above
    }
    return below | above | added
