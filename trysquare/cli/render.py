import sys
from pathlib import Path

import click

from trysquare.cli import options
from trysquare.cli.graph import execute
from trysquare.errors import Refusal, suggestion
from trysquare.loading import open_matrix
from trysquare.terminal.shown_launch import open_launch


@click.command()
@options.scenario
@options.out
@click.option("--reference", metavar="CELL", help="Write a second report, against this cell.")
@click.option("--html", is_flag=True, help="Add a page for each run.")
@options.repetitions
@options.config
def command(
    scenario: Path,
    out: Path | None,
    reference: str | None,
    html: bool,
    repetitions: int | None,
    config: Path | None,
) -> None:
    """Rescore what is stale and rebuild the report, for free.

    It never launches an agent or a judge.

    \b
    Example:
      trysquare render scenario.toml -o out --html
    """
    experiment, archive = open_matrix(scenario, out, config, repetitions=repetitions)
    if reference is not None:
        cells = [*experiment.cells, *archive.cells()]
        if reference not in cells:
            raise Refusal(
                f"--reference cannot be {reference!r}. {suggestion(reference, dict.fromkeys(cells))}"
            )
    with open_launch(experiment, archive) as launch:
        sys.exit(execute(launch, "render", reference=reference, pages=html))
