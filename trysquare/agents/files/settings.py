"""Reads and edits an agent's settings files, which are JSON with comments or TOML."""

import json
import re
import tomllib
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import tomli_w

from trysquare.agents.logins import parse_settings
from trysquare.errors import Refusal
from trysquare.workspace.files import File
from trysquare.workspace.listing import content, text


def parse(name: str, file: File) -> dict[str, Any] | None:
    """Return the settings that a file holds, or None if it is broken."""
    with suppress(Refusal, tomllib.TOMLDecodeError):
        return tomllib.loads(text(file)) if name.endswith(".toml") else parse_settings(text(file), name)
    return None


def value_of(name: str, file: File, key: str) -> Any:
    """Return the value of a dotted key, or None if the file has none."""
    value: Any = parse(name, file)
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def without(name: str, file: File, keys: Collection[str], table: str = "") -> File:
    """Return the file without these keys of its top or of one table. If it has none, it stays as it is."""
    settings = parse(name, file) or {}
    holder = settings.get(table) if table else settings
    if not isinstance(holder, dict) or holder.keys().isdisjoint(keys):
        return file
    for key in keys:
        holder.pop(key, None)
    written = tomli_w.dumps(settings) if name.endswith(".toml") else json.dumps(settings, indent=2) + "\n"
    return File(file.mode, written.encode())


def with_key(name: str, file: File, key: str, value: str) -> File:
    """Return a JSON file with this key first, unless it has the key. Its comments stay."""
    settings = parse(name, file)
    if settings is None or key in settings:
        return file
    line = f"\n  {json.dumps(key)}: {json.dumps(value)}{',' * bool(settings)}".encode()
    return File(file.mode, re.sub(rb"(?m)^\s*\{", lambda start: start[0] + line, content(file), count=1))
