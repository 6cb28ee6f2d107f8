import math
from pathlib import Path

import click

from trysquare.cli import options
from trysquare.loading import open_matrix
from trysquare.report.power import Given, lines
from trysquare.terminal.screen import Screen


@click.command()
@options.scenario
@options.out
@click.option(
    "--pilot", type=options.PATH, metavar="DIR", help="Learn from this archive instead of the scenario's own."
)
@click.option(
    "--baseline", type=click.FloatRange(0, 1), metavar="RATE", help="The reference's true rate, such as 0.5."
)
@click.option(
    "--spread",
    type=click.FloatRange(0, min_open=True),
    metavar="SD",
    help="For a number: its standard deviation between runs.",
)
@click.option(
    "--effect",
    type=float,
    multiple=True,
    metavar="GAP",
    help="A true gap, such as 0.2 or -0.2 for 20 points. May be repeated.",
)
@options.repetitions
@options.config
def command(
    scenario: Path,
    out: Path | None,
    pilot: Path | None,
    baseline: float | None,
    spread: float | None,
    effect: tuple[float, ...],
    repetitions: int | None,
    config: Path | None,
) -> None:
    """Show the chance to establish a gap, and what it takes.

    It learns how the criterion behaves from this experiment's archive or a smaller matrix of it,
    unless told. It launches nothing and writes nothing.

    \b
    Example:
      trysquare power scenario.toml --baseline 0.5 --effect 0.2
    """
    if not all(map(math.isfinite, filter(None, (baseline, spread, *effect)))):
        raise click.UsageError("--baseline, --spread and --effect take finite numbers.")
    if baseline is not None and spread is not None:
        raise click.UsageError("--baseline is for a rate and --spread for a number. Give one of them.")
    experiment, archive = open_matrix(scenario, out, config, repetitions=repetitions)
    given = Given(pilot, baseline, spread, effect)
    Screen().say("\n".join(lines(experiment, archive, given)))
