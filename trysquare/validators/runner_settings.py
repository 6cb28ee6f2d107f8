"""Whether an agent changed how the tests run, in a file that also holds other things."""

import configparser
import json
import tomllib
from collections.abc import Callable
from pathlib import Path

from trysquare.validators.base import RunTrees, ScoringInput
from trysquare.workspace.files import REGULAR, File
from trysquare.workspace.patch import Files, real_name


def changed_settings(scoring: ScoringInput, trees: RunTrees, tree: Path) -> Files:
    """Return the originals of the project files in which the agent changed how tests run.

    These files cannot be protected whole, because a correct solution may need the rest of them.
    """
    originals = {}
    for name in map(real_name, scoring.changes):
        if read := _TEST_SETTINGS.get(Path(name).name):
            path, original = tree / name, trees.original(name)
            present = File(REGULAR, path) if path.is_file() else None
            if path.resolve() != tree.resolve() / name or _settings(read, present) != _settings(
                read, original
            ):
                originals[name] = original
    return originals


def _settings(read: Callable[[str], object], file: File | None) -> object:
    with (file or File(REGULAR, b"")).open() as stream:
        data = stream.read()
    try:
        return read(data.decode())
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return data


def _ini_settings(text: str) -> object:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items() if name in ("pytest", "tool:pytest")}


def _npm_settings(text: str) -> object:
    package = json.loads(text or "{}")
    scripts = [package.get("scripts", {}).get(name) for name in ("pretest", "test")]
    return [*scripts, *map(package.get, ("jest", "mocha", "ava"))]


_TEST_SETTINGS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": lambda text: tomllib.loads(text).get("tool", {}).get("pytest"),
    "setup.cfg": _ini_settings,
    "tox.ini": _ini_settings,
    "package.json": _npm_settings,
}
