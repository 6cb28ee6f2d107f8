from pathlib import Path

import click

from trysquare import wording
from trysquare.cli import options
from trysquare.loading import open_matrix_or_archive
from trysquare.plan.measures import collect
from trysquare.report.exports import export
from trysquare.report.finding import lacking, not_run
from trysquare.report.text import plain
from trysquare.terminal.screen import Screen


@click.command()
@options.scenario_or_archive
@options.out
@click.option("--format", "kind", type=click.Choice(["csv", "junit", "atif", "swe-bench"]), required=True)
@click.option("--to", type=options.PATH, help="Folder to write in.  [default: export, in the archive]")
@options.repetitions
@options.config
def command(
    where: Path, out: Path | None, kind: str, to: Path | None, repetitions: int | None, config: Path | None
) -> None:
    """Write the runs in another tool's format.

    csv is a line for each run, junit a test case for each, atif a trajectory for each, and
    swe-bench a file of predictions for each cell and repetition.

    \b
    Example:
      trysquare export scenario.toml -o out --format csv --to .
    """
    experiment, archive = open_matrix_or_archive(where, out, config, repetitions)
    measures, screen = collect(experiment, archive), Screen()
    written = export(kind, experiment, measures, archive, to or archive.exports)
    for sentence in (*lacking(measures), *not_run(experiment, measures)):
        screen.complain(plain(f"! {sentence}"))
    if len(written) == 1:
        screen.say(f"Wrote {wording.shown(written[0])}")
    else:
        screen.say(f"Wrote {len(written)} files in {wording.shown(written[0].parent)}")
