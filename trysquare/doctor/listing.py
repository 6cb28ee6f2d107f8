"""Lists every setting in force, with where it came from."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import asdict

from trysquare.spec.config import Config
from trysquare.spec.schema import ScenarioFile
from trysquare.spec.strict import convert, read_toml
from trysquare.workspace.cargo import CACHES


def settings(config: Config, scenario: Path | None) -> Iterator[tuple[str, str, str]]:
    """Yield each key as `config set` takes it, with its value and its origin."""
    machine = config.machine
    tables: dict[str, dict[str, object]] = {
        "repos": dict(machine.repos),
        "harness": dict(machine.harness),
        "defaults": asdict(config.defaults) | {"workdir": machine.workdir},
        "isolation": asdict(machine.isolation),
        "build": {
            "cargo_target_dir": machine.build.cargo_target_dir or f"~/{CACHES}/<owner>/<repo>",
            "build_jobs": machine.build.jobs,
            "sccache": machine.build.sccache,
        },
        "cluster": {"address": machine.cluster.address if machine.cluster else ""},
    }
    origins = dict(config.origins)
    if scenario:
        file = convert(read_toml(scenario, "scenario"), ScenarioFile, scenario)
        for key, value in (asdict(file.protocol) | asdict(file.verdict)).items():
            if key in tables["defaults"] and value is not None:
                tables["defaults"][key], origins[f"defaults.{key}"] = value, scenario
    for table, values in tables.items():
        for name, value in values.items():
            key = f"{table}.{name}"
            yield key.removeprefix("defaults."), shown(value), str(origins.get(key, "built in"))


def shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    text = ", ".join(value) if isinstance(value, tuple) else str(value)
    # People paste this output into bug reports.
    return re.sub(r"^(https?://)[^/@]+@", r"\1***@", text) or "(none)"
