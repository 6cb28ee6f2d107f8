from pathlib import Path

import click

from trysquare.cli import options
from trysquare.launch.events import Events
from trysquare.loading import load
from trysquare.rehearsal.matrix import rehearse_all
from trysquare.terminal.screen import Screen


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
    rehearse_all(load(scenario, config), Events(Screen().show), full=full)
