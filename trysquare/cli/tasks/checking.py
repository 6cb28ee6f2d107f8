"""Defines `tasks check` and `tasks describe`, which work on a scenario's tasks."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from trysquare.cli import options
from trysquare.cli.tasks import shared
from trysquare.cluster import choose_executor
from trysquare.errors import Refusal
from trysquare.execution.host import Host
from trysquare.execution.survey import REPEATS
from trysquare.loading import load as load_scenario
from trysquare.spec.model import Experiment
from trysquare.suites.check import check_tasks, selected_tasks
from trysquare.suites.describe import Describer

_only_task = click.option("--only-task", multiple=True, metavar="ID", help="This task only. May be repeated.")


@click.command()
@options.scenario
@_only_task
@shared.repeats
@shared.concurrency
@click.option("--timeout", type=shared.SECONDS, help="Seconds for one command.  [default: the scenario's]")
@shared.no_progress
@options.config
def check(
    scenario: Path,
    only_task: tuple[str, ...],
    repeats: int,
    no_progress: bool,
    config: Path | None,
    **load: Any,
) -> None:
    """Name the tasks on which a paid run would be wasted.

    \b
    Example:
      trysquare tasks check scenario.toml --repeats 5
    """
    wasted = check_tasks(_load(scenario, config, **load), only_task, repeats, shared.events(no_progress))
    sys.exit(1 if wasted else 0)


@click.command("describe")
@options.scenario
@_only_task
@click.option("--dry-run", is_flag=True, help="Print the plan, and spend nothing.")
@click.option("--retry", is_flag=True, help="Pay again for the calls that gave no ticket.")
@shared.no_progress
@options.config
def describe_(
    scenario: Path,
    only_task: tuple[str, ...],
    dry_run: bool,
    retry: bool,
    no_progress: bool,
    config: Path | None,
) -> None:
    """Have the scenario's agent rewrite each drafted prompt as a ticket, then check the tasks.

    This spends tokens, once for each task. A prompt that a person wrote or edited is kept.

    \b
    Example:
      trysquare tasks describe --dry-run
    """
    experiment, events = _load(scenario, config), shared.events(no_progress)
    tasks = selected_tasks(experiment, only_task)
    with closing(choose_executor(Host.of(experiment, experiment.file), events.say)) as executor:
        described = Describer(experiment, tasks, executor, events).describe(dry_run=dry_run, retry=retry)
    if not dry_run:
        events.say("")
        wasted = check_tasks(_load(scenario, config, concurrency=shared.CORES), only_task, REPEATS, events)
        sys.exit(0 if described and not wasted else 1)


def _load(scenario: Path, config: Path | None, **overrides: Any) -> Experiment:
    if scenario.name == "tasks.toml":
        raise Refusal(f'Give the scenario, not {scenario}; under its [scenario], set tasks = "tasks.toml".')
    return load_scenario(scenario, config, **overrides)
