"""Reads the user's stored login and endpoint settings, which are all that an agent takes from their home."""

import configparser
import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from trysquare.errors import Refusal

_SECRET_NAME = re.compile(r"(key|key_id|token|secret|password|headers|access|refresh)$", re.IGNORECASE)
_SHORTEST_SECRET = 8
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[]}])")


class Login(Struct, frozen=True):
    """A file in which an agent stores the user's login. `login_copy` lends it."""

    file: Path
    name: str
    """The agent looks for the login at this path of its fresh home."""
    keys: tuple[str, ...] | None = None
    """Only these entries are lent, where the file has one for each provider."""


def is_own_file(path: Path, home: Path) -> bool:
    """Return whether the path is a plain file of the home, and not a link or pipe that the agent left."""
    return path.is_file() and not path.is_symlink() and path.resolve().is_relative_to(home.resolve())


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).expanduser().absolute()


def settings(path: Path) -> dict[str, Any]:
    """Return the content of a JSON file of the user's, or nothing if there is no such file."""
    return parse_settings(path.read_text("utf-8-sig", "replace"), str(path)) if path.is_file() else {}


def parse_settings(text: str, where: str) -> dict[str, Any]:
    """Parse JSON that may hold comments and trailing commas."""
    plain = _TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
    try:
        return dict(json.loads(plain.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise Refusal(
            f"{where} may name the agent's endpoint, but is not valid JSON ({error}). Fix it."
        ) from None


def key_from(command: str) -> str:
    """Return the key that a command prints. It runs unsandboxed, as a key store needs the real home."""
    try:
        done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        raise Refusal(
            "The command that gives the agent its key does not end. Unlock what it reads."
        ) from None
    if done.returncode or not done.stdout.strip():
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise Refusal(
            f"The command that gives the agent its key gave none. Mend it in the agent's settings.\n{said}"
        )
    return done.stdout.decode(errors="replace").strip()


def content(path: Path) -> dict[str, Any]:
    """Return what a JSON or INI file of credentials holds, and nothing for any other file."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    with suppress(OSError, ValueError, configparser.Error):
        parser = configparser.RawConfigParser()
        parser.read_string(path.read_text())
        return {section: dict(parser[section]) for section in parser.sections()}
    return {}


def credentials(label: str, value: object) -> dict[str, str]:
    return dict(_credentials(label, value, secret=False))


def _credentials(label: str, value: object, *, secret: bool) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            named = bool(_SECRET_NAME.search(name)) and name != "env_key"
            yield from _credentials(f"{label} {name}".strip(), item, secret=secret or named)
    elif secret and isinstance(value, str):
        token = value.removeprefix("Bearer ")
        if len(token) >= _SHORTEST_SECRET:
            yield label, token
