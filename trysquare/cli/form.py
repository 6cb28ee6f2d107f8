import sys
from pathlib import Path

import click

from trysquare.cli import options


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
    from trysquare.measuring import wording
    from trysquare.measuring.launch import Launch
    from trysquare.measuring.recording import settle
    from trysquare.measuring.screen import Screen
    from trysquare.scoring.form import Form

    experiment, archive = options.open_matrix(scenario, out, config, repetitions=repetitions)
    with Launch(experiment, archive, Screen()) as launch:
        launch.take_existing()
        settle(launch)
        form, say = Form(launch), launch.screen.say
        if ingest:
            recorded, kept = form.ingest(ingest)
            say(
                "\n".join([*(f"! {line}" for line in kept), f"Recorded {wording.count(recorded, 'answer')}."])
            )
            code = options.graph().execute(launch, "render")
            # A form may be filled in over several sittings, so a matrix still incomplete is no failure here.
            sys.exit(code if launch.stopping else 0)
        written = form.write()
        say(
            f"{wording.shown(written[0])}: {wording.count(written[1], 'run')} to score"
            if written
            else "Every finished run is scored."
        )
