import math
import sys
from pathlib import Path

import click

from trysquare.cli import options
from trysquare.loading import open_matrix_or_archive
from trysquare.plan.measures import collect
from trysquare.report.finding import not_run
from trysquare.report.gate import decide
from trysquare.report.text import plain
from trysquare.terminal.screen import Screen

NOT_PASSED = 3


@click.command()
@options.scenario_or_archive
@options.out
@click.option("--cell", required=True, metavar="CELL", help="The cell to hold against the reference.")
@click.option(
    "--max-cost-ratio",
    type=click.FloatRange(0, min_open=True),
    metavar="RATIO",
    help="Also require its price to be shown below this share of the reference's, such as 0.7.  "
    "[default: the scenario's max_cost_ratio]",
)
@options.repetitions
@options.config
def command(
    where: Path,
    out: Path | None,
    cell: str,
    max_cost_ratio: float | None,
    repetitions: int | None,
    config: Path | None,
) -> None:
    """Pass or fail one cell, for CI.

    Exits 0 when the finding claims that the cell is better than the reference on the criterion,
    or with [verdict] margin, when it is shown to be no worse than that. Exits 3 when it is not, or
    when the reference ran on other days or versions. Exits 1 when the matrix is incomplete or out
    of date. It launches nothing and writes nothing.

    \b
    Example:
      trysquare gate scenario.toml -o out --cell "scope / vague"
    """
    if max_cost_ratio is not None and not math.isfinite(max_cost_ratio):
        raise click.UsageError("--max-cost-ratio takes a finite number, such as 0.7 for a saving of 30%.")
    experiment, archive = open_matrix_or_archive(where, out, config, repetitions)
    measures = collect(experiment, archive)
    decision = decide(experiment, measures, archive, cell, max_cost_ratio)
    Screen().say(plain(" ".join([decision.why, *not_run(experiment, measures)])))
    sys.exit(0 if decision.passed else NOT_PASSED)
