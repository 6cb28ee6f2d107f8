"""Reads this machine's paths and default limits from trysquare.toml, over the per-user config."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from trysquare.errors import Refusal, suggestion
from trysquare.spec import config_keys, user_config
from trysquare.spec.config_keys import Attempts, BuildTable, Concurrency, Timeout
from trysquare.spec.config_keys import is_url as is_url
from trysquare.spec.model import Backend, Build, Cluster, Isolation, Machine
from trysquare.spec.strict import Table, convert, read_toml

FILE_NAME = "trysquare.toml"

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
    parallel_tests: bool = False


class ClusterTable(Table, frozen=True):
    address: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None


class ConfigFile(Table, frozen=True):
    repos: dict[str, str] = {}
    harness: dict[str, str] = {}
    defaults: DefaultsTable = DefaultsTable()
    isolation: IsolationTable = IsolationTable()
    build: BuildTable = BuildTable()
    cluster: ClusterTable = ClusterTable()


class Config(Struct, frozen=True):
    machine: Machine
    defaults: DefaultsTable
    origins: dict[str, Path] = {}
    """This names the file that gave each value which is not built in, by dotted key."""


def find(folder: Path) -> Path | None:
    start = Path(os.path.abspath(folder))  # noqa: PTH100 - also folds `..`
    return next((file for above in (start, *start.parents) if (file := above / FILE_NAME).is_file()), None)


def load_config(folder: Path, given: Path | None = None) -> Config:
    """Read the `given` config, or else the nearest one in `folder` or above it."""
    file = given or find(folder)
    layers = [(user_config.file(), user_config.load()), *([(file, _read(file))] if file else [])]
    merged: dict[str, dict[str, Any]] = {}
    origins = {}
    for origin, tables in layers:
        for name, values in tables.items():
            for key, value in values.items():
                merged.setdefault(name, {})[key] = config_keys.resolved(
                    name, key, value, origin.absolute().parent
                )
                origins[f"{name}.{key}"] = origin
    table = msgspec.convert(merged, ConfigFile)
    build = table.build
    machine = Machine(
        _workdir(table.defaults.workdir),
        table.repos,
        table.harness,
        Isolation(**msgspec.structs.asdict(table.isolation)),
        file,
        Build(
            Path(build.cargo_target_dir) if build.cargo_target_dir else None,
            build.build_jobs or max(2, (os.cpu_count() or 1) // 2),
            build.sccache,
        ),
        _cluster(table.cluster, file),
    )
    return Config(machine, table.defaults, origins)


def _cluster(table: ClusterTable, file: Path | None) -> Cluster | None:
    if table == ClusterTable():
        return None
    where = table.address or ""
    if not re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", where):
        raise Refusal(f'{file}: [cluster] address is {where!r}. Give the scheduler\'s, as "tls://host:8786".')
    tls = tuple(filter(None, (table.tls_ca_file, table.tls_cert, table.tls_key)))
    if len(tls) != (3 if where.startswith("tls://") else 0):
        raise Refusal(
            f"{file}: [cluster] takes tls_ca_file, tls_cert and tls_key together, with a tls:// address. "
            "Give all four, or a tcp:// address alone."
        )
    return Cluster(where, tls)


def _read(file: Path) -> dict[str, dict[str, Any]]:
    data = read_toml(file, "config")
    if found := list(_measured_keys(data, "")):
        raise Refusal(
            f"{file}: {', '.join(found)}: {config_keys.WHY_NOT_HERE}. Move each of these keys there."
        )
    isolation = data.get("isolation")
    if isinstance(isolation, dict) and (found := sorted(isolation.keys() & {"cpus", "image", "memory"})):
        raise Refusal(
            f"{file}: [isolation] cannot set {' or '.join(found)}. Move that to [agent] in the scenario, "
            "where `cpus` and `memory` limit the container that `image` names."
        )
    table = convert(data, ConfigFile, file)
    for name in table.isolation.env:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            shown = name.partition("=")[0]
            raise Refusal(
                f"{file}: [isolation] env takes bare names of variables. Correct the entry {shown!r}."
            )
    for name, key in config_keys.PATHS:
        if unset := config_keys.unset_variable(str(data.get(name, {}).get(key, ""))):
            raise Refusal(f"{file}: a path uses {unset}, which is not set. Set it, or write the path out.")
    return data


def _measured_keys(table: dict[str, object], name: str) -> Iterator[str]:
    for key, value in table.items():
        if key in config_keys.MEASURED_KEYS:
            yield f"[{name}] {key}" if name else key
        elif isinstance(value, dict) and (name or key not in config_keys.ADDRESSES):
            yield from _measured_keys(value, f"{name}.{key}".lstrip("."))


def _workdir(given: str | None) -> Path:
    """Return the workdir. If that is the usual one and another user has it, add our user id to its name."""
    usual = Path(tempfile.gettempdir(), "trysquare").resolve()
    path = Path(given or usual).resolve()
    taken = path == usual and path.exists() and path.stat().st_uid != os.getuid()
    return path.with_name(f"trysquare-{os.getuid()}") if taken else path


def address(machine: Machine, name: str, table: str = "repos") -> str:
    """Return the path or URL of a logical name in `[repos]` or `[harness]`."""
    known = machine.repos if table == "repos" else machine.harness
    if name in known:
        return known[name]
    is_path = "/" in name or name.startswith(".")
    lines = f'\n  [{table}]\n  {"my-repo" if is_path else name} = "{name if is_path else "path/or/url"}"'
    lines += "" if is_path else f"\nOr, for yourself alone: trysquare config set {table}.{name} PATH"
    hint = suggestion(name, known)
    if not machine.file:
        raise Refusal(
            f"There is no {FILE_NAME} to say where the repository {name!r} is. {f'{hint} ' if known else ''}"
            f"Create one beside the scenario, and use its name for the repository:{lines}"
        )
    listed = f" Known: {', '.join(map(repr, known))}." if hint.startswith("Did") else ""
    raise Refusal(f"{machine.file}: [{table}] has no {name!r}. {hint}{listed} To add it there:{lines}")
