"""Reads the files of one commit, and names what is learnt from them."""

import json
import shlex
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from trysquare.errors import Refusal
from trysquare.workspace.git import paths
from trysquare.workspace.repository import Repository

TESTS = "{tests}"


class Recipe(Struct, kw_only=True):
    """A recipe says how a project is installed and tested."""

    install: tuple[str, ...] = ()
    install_files: tuple[str, ...] = ()
    """This is empty where the default will do."""
    setup: str | None = None
    test_command: str | None = None
    narrow_command: str | None = None
    """This runs only the files that stand for `{tests}`, which are named from `narrow_folder`."""
    narrow_folder: str = ""
    programs: tuple[str, ...] = ()


class Snapshot:
    """Every path is given from the repository's top, which is the empty string."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._commit = commit
        self._texts: dict[str, str] = {}
        self.names = set(paths(repository.ask("ls-tree", "-r", "-z", "--name-only", commit)))

    def __str__(self) -> str:
        return f"{self._repository.name} at {self._commit[:10]}"

    def has(self, folder: str, *names: str) -> bool:
        return any(join(folder, name) in self.names for name in names)

    def nearest(self, folder: str, *names: str) -> str | None:
        """Return the nearest folder, from this one upwards, that holds one of the names."""
        return next((above for above in upwards(folder) if self.has(above, *names)), None)

    def text(self, folder: str, name: str) -> str:
        if (path := join(folder, name)) in self.names and path not in self._texts:
            data = self._repository.ask("cat-file", "blob", f"{self._commit}:{path}")
            self._texts[path] = data.decode("utf-8-sig", "replace")
        return self._texts.get(path, "")

    def toml(self, folder: str, name: str) -> dict[str, Any]:
        return self._table(folder, name, tomllib.loads)

    def json(self, folder: str, name: str) -> dict[str, Any]:
        return self._table(folder, name, lambda text: dict(json.loads(text or "{}")))

    def _table(self, folder: str, name: str, parse: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
        try:
            return parse(self.text(folder, name))
        except (ValueError, TypeError) as error:
            raise Refusal(f"{join(folder, name)} of {self} does not parse ({error}). Correct it.") from None


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def upwards(folder: str) -> list[str]:
    parts = PurePosixPath(folder).parts
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]


def in_folder(folder: str, script: str) -> str:
    """Return a command of this folder as it is run from the top."""
    return shell(f"cd {shlex.quote(f'./{folder}')} && {script}") if folder else script


def shell(script: str) -> str:
    return shlex.join(["sh", "-c", script])
