"""Reads the per-user config. It serves every experiment, so a fault in it warns and never stops one."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from trysquare.errors import Refusal, suggestion
from trysquare.spec.config_keys import (
    ADDRESSES,
    MEASURED_KEYS,
    PATHS,
    WHY_NOT_HERE,
    Attempts,
    BuildTable,
    Concurrency,
    Timeout,
    unset_variable,
)
from trysquare.spec.strict import convert, read_text

Tables = dict[str, dict[str, Any]]
"""The tables are laid out as in trysquare.toml."""

KEYS: dict[str, Any] = {
    "workdir": str,
    "concurrency": Concurrency,
    "timeout": Timeout,
    "attempts": Attempts,
    **{f"build.{field.name}": field.type for field in msgspec.structs.fields(BuildTable)},
}
SECTIONS = (*ADDRESSES, "build")
# These decide a verdict, and a colleague with the same committed files must reach the same one.
_DECIDING = (*MEASURED_KEYS, "draws", "seed", "cli", "image", "prompt")


def file() -> Path:
    return Path.home() / ".trusty-tools/trysquare/config.yaml"


def load() -> Tables:
    tables, warnings = read()
    for warning in warnings:
        _warn(warning)
    return tables


def read() -> tuple[Tables, list[str]]:
    """Return the settings that apply, and a warning for each one that does not."""
    try:
        content = document()
    except Refusal as refusal:
        return {}, [f"{refusal} Until then the whole file is ignored."]
    tables: Tables = {}
    warnings = []
    for key, value in _entries(content):
        try:
            table, name, value = checked(key, value)
        except Refusal as refusal:
            warnings.append(f"{refusal} The key is ignored.")
        else:
            if value is not None:
                tables.setdefault(table, {})[name] = value
    return tables, warnings


def document() -> dict[Any, Any]:
    """Return the file as it stands, with its comments."""
    path = file()
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a home that cannot be read
        return {}
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml = YAML()
    yaml.preserve_quotes = True
    try:
        content = yaml.load(read_text(path, "per-user config"))
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or error
        raise Refusal(f"{path}: not valid YAML{line}: {cause}. Correct it.") from None
    if content is not None and not isinstance(content, dict):
        raise Refusal(f"{path}: not a list of settings. Write each as `key: value`.")
    return {} if content is None else content


def checked(key: str, value: object) -> tuple[str, str, Any]:
    """Check a setting, and return its table and key in trysquare.toml and its value, if it has one."""
    section, _, name = key.partition(".")
    if section in ADDRESSES and name:
        kind: Any = str
    elif key in KEYS:
        kind = KEYS[key]
    elif key in SECTIONS:
        raise Refusal(f"{file()}: {key} is a section. Give it keys of its own, such as {key}.NAME.")
    elif key.rpartition(".")[2] in _DECIDING:
        raise Refusal(f"{file()}: {key} is never applied: {WHY_NOT_HERE}.")
    else:
        by_last_word = {known.rpartition(".")[2]: known for known in KEYS}
        near = by_last_word.get(key.rpartition(".")[2], key)
        raise Refusal(f"{file()}: there is no key {key!r}. {suggestion(near, [*KEYS, *SECTIONS])}")
    place = (section, name) if name else ("defaults", key)
    if value is None:
        return *place, None
    if isinstance(value, str) and kind is not str and place not in PATHS:
        # A number in quotes, or from a command line, is still that number.
        with suppress(msgspec.ValidationError):
            value = msgspec.convert(str(value), bool if kind is bool else int | float, strict=False)
    value = convert(_plain(value), kind, file(), key)
    if place in PATHS and (unset := unset_variable(str(value))):
        raise Refusal(f"{file()}: {key} uses {unset}, which is not set. Set it, or write the path out.")
    return *place, value


def _entries(content: dict[Any, Any]) -> Iterator[tuple[str, object]]:
    for key, value in content.items():
        if isinstance(value, dict) and key not in (*KEYS, *_DECIDING) and (value or key in SECTIONS):
            yield from ((f"{key}.{name}", inner) for name, inner in value.items())
        elif value is not None or key not in SECTIONS:
            yield str(key), value


def _plain(value: object) -> object:
    """Return a value as its built-in type, since ruamel.yaml keeps its spelling in a subclass."""
    return next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), value)


@cache
def _warn(warning: str) -> None:
    """Print each warning once, since several steps of one command read the config."""
    print(f"warning: {warning}", file=sys.stderr)
