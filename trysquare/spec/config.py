"""trysquare.toml: where things are on this machine, and load fallbacks."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from trysquare.errors import Refusal, suggestion
from trysquare.spec.model import Backend, Isolation, Machine
from trysquare.spec.strict import Table, convert, read_toml

FILE_NAME = "trysquare.toml"
MEASURED_KEYS = ("provider", "model", "thinking", "etalon", "repetitions")
_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")

Concurrency = Annotated[int, Meta(ge=1, le=256)]
Timeout = Annotated[float, Meta(gt=0, le=604_800)]
Attempts = Annotated[int, Meta(ge=1, le=100)]
Draws = Annotated[int, Meta(ge=100, le=1_000_000)]


class DefaultsTable(Table, frozen=True):
    workdir: str | None = None
    concurrency: Concurrency = 5
    timeout: Timeout = 900
    attempts: Attempts = 3
    draws: Draws = 10_000
    seed: int = 20260729
    stream_limit: Annotated[float, Meta(gt=0, le=1_000_000)] = 1024


class IsolationTable(Table, frozen=True):
    backend: Backend = "bwrap"
    env: tuple[str, ...] = ()
    bind: tuple[str, ...] = ()


class ConfigFile(Table, frozen=True):
    repos: dict[str, str] = {}
    harness: dict[str, str] = {}
    defaults: DefaultsTable = DefaultsTable()
    isolation: IsolationTable = IsolationTable()


class Config(Struct, frozen=True):
    machine: Machine
    defaults: DefaultsTable


def find(folder: Path) -> Path | None:
    start = Path(os.path.abspath(folder))  # noqa: PTH100 - also folds `..`
    return next((file for above in (start, *start.parents) if (file := above / FILE_NAME).is_file()), None)


def load_config(folder: Path, given: Path | None = None) -> Config:
    """`folder` is where the search starts when no file is given."""
    file = given or find(folder)
    table = _read(file) if file else ConfigFile()

    def path(value: str) -> str:
        assert file
        return os.path.normpath(file.absolute().parent / os.path.expanduser(os.path.expandvars(value)))  # noqa: PTH111

    def addresses(names: dict[str, str]) -> dict[str, str]:
        return {name: value if is_url(value) else path(value) for name, value in names.items()}

    workdir = path(table.defaults.workdir) if table.defaults.workdir else f"{tempfile.gettempdir()}/trysquare"
    isolation = Isolation(
        table.isolation.backend, table.isolation.env, tuple(map(path, table.isolation.bind))
    )
    if unset := re.search(r"\$\{?\w+\}?", " ".join([workdir, *isolation.bind])):
        raise Refusal(f"{file}: a path uses {unset[0]}, which is not set. Set it, or write the path out.")
    machine = Machine(
        Path(workdir).resolve(), addresses(table.repos), addresses(table.harness), isolation, file
    )
    return Config(machine, table.defaults)


def _read(file: Path) -> ConfigFile:
    data = read_toml(file, "config")
    if found := list(_measured_keys(data, "")):
        raise Refusal(
            f"{file}: {', '.join(found)}: what is measured belongs to the scenario, so that one scenario "
            "is one experiment on every machine. Move each of these keys there."
        )
    table = convert(data, ConfigFile, file)
    for name in table.isolation.env:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            shown = name.partition("=")[0]
            raise Refusal(
                f"{file}: [isolation] env takes bare names of variables. Correct the entry {shown!r}."
            )
    return table


def _measured_keys(table: dict[str, object], name: str) -> Iterator[str]:
    for key, value in table.items():
        if key in MEASURED_KEYS:
            yield f"[{name}] {key}" if name else key
        # In these two tables a key is a repository's name, and may be any word.
        elif isinstance(value, dict) and (name or key not in ("repos", "harness")):
            yield from _measured_keys(value, f"{name}.{key}".lstrip("."))


def is_url(address: str) -> bool:
    return _URL.match(address) is not None


def address(machine: Machine, name: str, table: str = "repos") -> str:
    """The path or URL of a logical name in `[repos]` or `[harness]`."""
    known = machine.repos if table == "repos" else machine.harness
    if name in known:
        return known[name]
    is_path = "/" in name or name.startswith(".")
    lines = f'\n  [{table}]\n  {"my-repo" if is_path else name} = "{name if is_path else "path/or/url"}"'
    if not machine.file:
        raise Refusal(
            f"There is no {FILE_NAME} to say where the repository {name!r} is. "
            f"Create one beside the scenario, and use its name for the repository:{lines}"
        )
    hint = suggestion(name, known)
    listed = f" Known: {', '.join(map(repr, known))}." if hint.startswith("Did") else ""
    raise Refusal(f"{machine.file}: [{table}] has no {name!r}. {hint}{listed} To add it there:{lines}")
