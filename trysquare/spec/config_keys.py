"""Holds the keys and the rules for paths that trysquare.toml and the per-user config share."""

import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from trysquare.spec.strict import Table

MEASURED_KEYS = ("provider", "model", "thinking", "etalon", "repetitions")
WHY_NOT_HERE = (
    "what is measured belongs to the scenario, so that one scenario is one experiment on every machine"
)
ADDRESSES = ("repos", "harness")
"""In these tables a key is a repository's name, and may be any word."""
PATHS = (
    ("defaults", "workdir"),
    ("isolation", "bind"),
    ("build", "cargo_target_dir"),
    *(("cluster", key) for key in ("tls_ca_file", "tls_cert", "tls_key")),
)
_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")

Concurrency = Annotated[int, Meta(ge=1, le=256)]
Timeout = Annotated[float, Meta(gt=0, le=604_800)]
Attempts = Annotated[int, Meta(ge=1, le=100)]


class BuildTable(Table, frozen=True):
    cargo_target_dir: str | None = None
    build_jobs: Annotated[int, Meta(ge=1, le=4096)] | None = None
    sccache: bool = False


def is_url(address: str) -> bool:
    return _URL.match(address) is not None


def resolved(table: str, key: str, value: Any, folder: Path) -> Any:
    """Return a path made absolute from `folder`, and any other value as it is."""
    if isinstance(value, list):
        return [resolved(table, key, item, folder) for item in value]
    if (table in ADDRESSES and not is_url(value)) or ((table, key) in PATHS and value):
        return os.path.normpath(folder / os.path.expanduser(_expanded(value)))  # noqa: PTH111
    return value


def _expanded(path: str) -> str:
    """Fill in the variables. Most Linux systems leave TMPDIR unset, and it then means the temp folder."""
    if not os.environ.get("TMPDIR"):
        path = re.sub(r"\$(TMPDIR\b|\{TMPDIR\})", lambda _: tempfile.gettempdir(), path)
    return os.path.expandvars(path)


def unset_variable(path: str) -> str | None:
    found = re.search(r"\$\{?\w+\}?", _expanded(path))
    return found[0] if found else None
