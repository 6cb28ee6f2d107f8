from pathlib import Path

import click

from trysquare.cli import options


@click.command()
@options.scenario
@click.option("--full", is_flag=True, help="Show every line that differs, uncut.")
@options.config
def command(scenario: Path, full: bool, config: Path | None) -> None:
    """Show, at no cost, what each cell's model would receive.

    Launches each cell's real agent once against a scripted model, with none of your credentials.
    Fails when a cell's treatment does not arrive.

    \b
    Example:
      trysquare rehearse scenario.toml
    """
    from trysquare.measuring.screen import Screen
    from trysquare.rehearsal.matrix import rehearse_all
    from trysquare.spec.load import load

    rehearse_all(load(scenario, config), Screen().say, full=full)
