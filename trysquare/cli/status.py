from pathlib import Path

import click

from trysquare.archive.folder import Archive
from trysquare.cli import options
from trysquare.loading import open_matrix
from trysquare.plan.changes import changed_inputs
from trysquare.plan.measures import collect, recorded_rows
from trysquare.terminal.screen import Screen
from trysquare.terminal.status import status_lines, watch


@click.command()
@click.argument("where", metavar="[SCENARIO | ARCHIVE]", type=options.PATH, default="scenario.toml")
@options.out
@options.repetitions
@click.option("--watch", "follows", is_flag=True, help="Show a running launch live, until it ends.")
@options.config
def command(
    where: Path, out: Path | None, repetitions: int | None, follows: bool, config: Path | None
) -> None:
    """Show how far a matrix is and what it has cost, even while it runs.

    \b
    Example:
      trysquare status scenario.toml -o out
    """
    experiment, changed = None, {}
    if not (archive := Archive.at(where) if where.is_dir() else None):
        experiment, archive = open_matrix(where, out, config, repetitions=repetitions)
    if follows:
        watch(archive)
        archive.reread()
    if not experiment:
        rows = recorded_rows(archive)
    else:
        if not archive.exists and not archive.measures_only:
            raise archive.nothing_measured()
        rows = collect(experiment, archive, every_task=True).rows
        paid = (entry for entry in archive.runs.values() if entry.result)
        unfinished = any(row.state in ("missing", "empty") for row in rows)
        changed = changed_inputs(experiment, paid, unfinished=unfinished)
    Screen().say("\n".join(status_lines(archive, rows, changed)))
