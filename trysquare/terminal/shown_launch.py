"""A launch that shows itself on this terminal."""

from collections.abc import Sequence

from trysquare.archive.folder import Archive
from trysquare.cluster import choose_executor
from trysquare.execution.host import Host
from trysquare.launch.budget import Budget
from trysquare.launch.events import Events
from trysquare.launch.launch import Launch
from trysquare.plan.plan import LaunchOptions
from trysquare.spec.model import Experiment
from trysquare.terminal.screen import Screen


def open_launch(
    experiment: Experiment,
    archive: Archive,
    options: LaunchOptions | None = None,
    budgets: Sequence[Budget] = (),
    progress: bool = True,
) -> Launch:
    """Return a launch on the executor that the config asks for, whose events are drawn as they come."""
    screen = Screen(progress)
    events = Events(screen.show)
    executor = choose_executor(Host.of(experiment, archive.folder), events.say)
    launch = Launch(experiment, archive, executor, events, options, budgets)
    screen.on_closed = lambda: launch.scheduler.stop("The output was closed, so no more runs were launched.")
    return launch
