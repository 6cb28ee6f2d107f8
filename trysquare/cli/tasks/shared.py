"""Holds the options and the screen that the `tasks` commands share."""

import os

import click

from trysquare.execution.survey import REPEATS
from trysquare.launch.events import Events, Progress
from trysquare.terminal.screen import Screen

CORES = min(os.cpu_count() or 1, 8)
repeats = click.option(
    "--repeats",
    type=click.IntRange(1, 100),
    default=REPEATS,
    show_default=True,
    help="Test runs on each tree.",
)
concurrency = click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=CORES,
    help="Tasks at once.  [default: the cores, 8 at most]",
)
SECONDS = click.FloatRange(0, 604_800, min_open=True)
no_progress = click.option("--no-progress", is_flag=True, help="No progress bar.")


def events(no_progress: bool) -> Events:
    """Return events that this terminal draws. Their bar ends with the command, however that ends."""
    drawn = Events(Screen(progress=not no_progress).show)
    click.get_current_context().call_on_close(lambda: drawn.emit(Progress()))
    return drawn
