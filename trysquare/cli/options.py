"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


class Positive(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        # NaN is in every range, and as a limit would stop nothing.
        return number if number > 0 else self.fail(f"{value} is not a positive number.", param, ctx)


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
max_cost = click.option(
    "--max-cost",
    type=Positive(0, min_open=True),
    metavar="DOLLARS",
    help="Stop before this launch spends more.",
)
yes = click.option("--yes", is_flag=True, help="Pay for the plan without being asked.")
max_tokens = click.option(
    "--max-tokens", type=click.IntRange(min=1), metavar="N", help="The same, in tokens in and out."
)
