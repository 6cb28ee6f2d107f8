import sys
from pathlib import Path

import click

from trysquare import report
from trysquare.archive.scenario import ArchivedExperiment
from trysquare.cli import options
from trysquare.cli.graph import execute
from trysquare.errors import Refusal, suggestion
from trysquare.loading import open_matrix_or_archive
from trysquare.plan.measures import collect
from trysquare.terminal.screen import Screen
from trysquare.terminal.shown_launch import open_launch


@click.command()
@options.scenario_or_archive
@options.out
@click.option("--reference", metavar="CELL", help="Write a second report, against this cell.")
@click.option("--html", is_flag=True, help="Add a page for each run.")
@options.repetitions
@options.config
def command(
    where: Path,
    out: Path | None,
    reference: str | None,
    html: bool,
    repetitions: int | None,
    config: Path | None,
) -> None:
    """Rescore what is stale and rebuild the report, for free.

    It never launches an agent or a judge. Given an archive's folder, it reports the scores that
    are there, and needs no other file.

    \b
    Example:
      trysquare render scenario.toml -o out --html
    """
    experiment, archive = open_matrix_or_archive(where, out, config, repetitions)
    if reference is not None:
        cells = [*experiment.cells, *archive.cells()]
        if reference not in cells:
            raise Refusal(
                f"--reference cannot be {reference!r}. {suggestion(reference, dict.fromkeys(cells))}"
            )
    if isinstance(experiment, ArchivedExperiment):
        with archive.locked():
            measures = collect(experiment, archive)
            report.renew(experiment, measures, archive, reference=reference, pages=html)
        Screen().say(report.ending(archive, reference))
        sys.exit(0 if measures.complete else 1)
    with open_launch(experiment, archive) as launch:
        sys.exit(execute(launch, "render", reference=reference, pages=html))
