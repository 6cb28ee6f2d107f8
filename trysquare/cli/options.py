"""The arguments and options that several commands take."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

scenario = click.argument("scenario", type=PATH, default="scenario.toml")
scenario_or_archive = click.argument(
    "where", metavar="[SCENARIO | ARCHIVE]", type=PATH, default="scenario.toml"
)
out = click.option(
    "-o", "--out", "--output", type=PATH, help="Folder of the archives.  [default: out, beside the scenario]"
)
config = click.option("--config", type=PATH, help="Use this trysquare.toml instead of looking for one.")
repetitions = click.option(
    "--repetitions",
    type=click.IntRange(min=1),
    help="Instead of the scenario's. Each count has its own archive.",
)
