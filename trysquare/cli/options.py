"""What several commands take."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from trysquare.archive.folder import Archive
    from trysquare.spec.model import Experiment

PATH = click.Path(path_type=Path)

scenario = click.argument("scenario", type=PATH, default="scenario.toml")
out = click.option(
    "-o", "--out", "--output", type=PATH, help="Folder of the archives.  [default: out, beside the scenario]"
)
config = click.option("--config", type=PATH, help="Use this trysquare.toml instead of looking for one.")
repetitions = click.option(
    "--repetitions",
    type=click.IntRange(min=1),
    help="Instead of the scenario's. Each count has its own archive.",
)


def open_matrix(
    scenario: Path, out: Path | None, config: Path | None, **overrides: Any
) -> "tuple[Experiment, Archive]":
    from trysquare.archive.folder import Archive
    from trysquare.spec.load import load

    experiment = load(scenario, config, **overrides)
    return experiment, Archive.of(experiment, out or experiment.file.parent / "out")


def graph() -> Any:
    """The package is `tasks` in the source tree, where a type checker would not find this name."""
    return importlib.import_module("trysquare.tasks.wiring")
