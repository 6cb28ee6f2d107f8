import sys
from pathlib import Path

import click

from trysquare import wording
from trysquare.cli import options
from trysquare.cli.graph import execute
from trysquare.launch.form import Form
from trysquare.loading import open_matrix
from trysquare.terminal.shown_launch import open_launch


@click.command()
@options.scenario
@options.out
@click.option(
    "--ingest", type=options.PATH, metavar="FILE", help="Record a filled form's answers, then render."
)
@options.repetitions
@options.config
def command(
    scenario: Path, out: Path | None, ingest: Path | None, repetitions: int | None, config: Path | None
) -> None:
    """Write a shuffled form that names no cell, for a person to score.

    \b
    Example:
      trysquare form scenario.toml -o out
    """
    experiment, archive = open_matrix(scenario, out, config, repetitions=repetitions)
    with open_launch(experiment, archive) as launch:
        launch.lock_existing()
        form, say = Form(launch), launch.events.say
        if ingest:
            recorded, kept = form.ingest(ingest)
            say(
                "\n".join(
                    [*(f"! {line}" for line in kept), f"Recorded {wording.counted(recorded, 'answer')}."]
                )
            )
            code = execute(launch, "render")
            # A form may be filled in over several sittings, so a matrix still incomplete is no failure here.
            sys.exit(code if launch.scheduler.stopped else 0)
        written = form.write()
        say(
            f"{wording.shown(written[0])}: {wording.counted(written[1], 'run')} to score"
            if written
            else "Every finished run is scored."
        )
