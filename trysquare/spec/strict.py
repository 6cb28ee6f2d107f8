"""Reads a TOML file into typed tables, with errors that name the file, the key and the fix."""

import re
import tomllib
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from trysquare.errors import Refusal, suggestion

T = TypeVar("T")
LARGEST_FILE = 64_000_000

_PLAIN_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`int | float`": "a number",
    "`str`": "text in quotes",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a table",
    "`bool | object`": "a table, or false",
    " | null": "",
}


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """This is a table in a file that users write, so an unknown key is refused."""


def read_bytes(path: Path, where: str) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise Refusal(
                f"{where}: {path} is over the limit of {LARGEST_FILE // 1_000_000} MB for an input."
            )
        return path.read_bytes()
    except OSError as error:
        near = ""
        if isinstance(error, FileNotFoundError) and path.parent.is_dir():
            hint = suggestion(path.name, (other.name for other in path.parent.iterdir()))
            near = hint if hint.startswith("Did") else ""
        raise Refusal(f"{where}: cannot read {path}: {error.strerror}. {near or 'Check the path.'}") from None


def read_text(path: Path, where: str) -> str:
    """Return a file's text without its byte-order mark, and with LF line ends."""
    try:
        text = read_bytes(path, where).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{where}: {path} is not UTF-8 (line {line}). Save it as UTF-8.") from None
    if "\0" in text:
        raise Refusal(f"{where}: {path} is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, where: str) -> dict[str, Any]:
    text = read_text(path, where)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else ""
        hint = ""
        if re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
            hint = " Replace its curly quotes or no-break spaces with plain ones."
        elif "\\" in line:
            hint = " Write paths with /, or in single quotes."
        raise Refusal(f"{path}: not valid TOML: {error}.{hint}\n  {line[:200]}".rstrip()) from None


def convert(data: object, kind: type[T], file: Path, table: str = "") -> T:
    """Check `data` against `kind`. `table` is its place in the file, such as `values.effort.high`."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        raise Refusal(f"{file}: {_fault(data, kind, (table,) if table else ())}") from None


def _fault(data: object, kind: Any, path: tuple[str, ...]) -> str | None:
    """Descend to the value at fault, since msgspec's own message leaves out the keys of dicts."""
    try:
        msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        message = str(error).partition(" - at ")[0]
    else:
        return None
    here = f"[{'.'.join(path)}]" if path else "the file"
    for option in _options(kind):
        origin, parts = get_origin(option), get_args(option)
        inner: list[tuple[object, Any, tuple[str, ...]]] = []
        if isinstance(data, dict) and isinstance(option, type) and issubclass(option, Table):
            fields = {field.encode_name: field for field in msgspec.structs.fields(option)}
            if unknown := [key for key in data if key not in fields]:
                return f"{here} has no key {unknown[0]!r}. {suggestion(unknown[0], fields)}"
            if absent := [key for key, field in fields.items() if field.required and key not in data]:
                return f"{here} lacks {', '.join(map(repr, absent))}. Add it."
            inner = [(value, fields[key].type, (*path, key)) for key, value in data.items()]
        elif isinstance(data, dict) and origin is dict:
            inner = [(value, parts[1], (*path, key)) for key, value in data.items()]
        elif isinstance(data, list) and origin in (list, tuple):
            inner = [(item, parts[0], (*path[:-1], f"{path[-1]} #{n}")) for n, item in enumerate(data, 1)]
        if fault := next(filter(None, (_fault(*item) for item in inner)), None):
            return fault
    key = f"[{'.'.join(path[:-1])}] {path[-1]}" if len(path) > 1 else here
    return f"{key}{_explain(data, kind, message, path[-1])}"


def _explain(data: object, kind: Any, message: str, key: str) -> str:
    choices = [arg for option in _options(kind) for arg in get_args(option) if isinstance(arg, str)]
    if choices and isinstance(data, str):
        return f" cannot be {data!r}. {suggestion(data, choices)}"
    expected = message.removeprefix("Expected ").partition(", got")[0]
    for term, plain in reversed(_PLAIN_WORDS.items()):
        expected = expected.replace(term, plain)
    if isinstance(data, list) and data and isinstance(data[0], dict) and expected == "a table":
        plural = " For several tasks, write [[tasks]]." if key == "task" else ""
        return f" is one table: write [{key}], not [[{key}]].{plural}"
    if isinstance(data, dict) and expected.startswith("a list"):
        return f" is a list of tables: write [[{key}]], not [{key}]."
    return f" is {str(data).lower() if isinstance(data, bool) else repr(data)[:80]}. It must be {expected}."


def _options(kind: Any) -> list[Any]:
    """Return the members of a union, without their annotations."""
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [kind]
