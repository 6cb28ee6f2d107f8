import os
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from trysquare.cli import options
from trysquare.cluster import choose_executor
from trysquare.errors import Refusal
from trysquare.execution.host import Host
from trysquare.execution.survey import REPEATS
from trysquare.init.blank import describe
from trysquare.launch.events import Events, Progress
from trysquare.loading import load as load_scenario
from trysquare.spec.model import Experiment, Limits
from trysquare.suites.check import check_tasks, selected_tasks
from trysquare.suites.check_pool import CheckPool, tasks_host
from trysquare.suites.describe import Describer
from trysquare.suites.instances import read_instances
from trysquare.suites.mine import Miner, MiningOptions
from trysquare.suites.origin import find_repository, span
from trysquare.suites.swebench import import_instances, select
from trysquare.suites.task_folder import TaskFolder
from trysquare.suites.test_setup import TestSetup, narrowed
from trysquare.terminal.screen import Screen

_CORES = min(os.cpu_count() or 1, 8)
_into = click.option(
    "-o",
    "--into",
    type=options.PATH,
    help="The experiment's folder, for tasks.toml and tasks/.  [default: .]",
)
_setup = click.option(
    "--setup", metavar="COMMAND", help="Run in each tree first, to install.  [default: the scenario's]"
)
_prepare = click.option(
    "--prepare", multiple=True, metavar="COMMAND", help="Run before the tests, to build. May be repeated."
)
_report = click.option(
    "--report",
    metavar="GLOB",
    help="The JUnit files that the command writes, if its runner is not a known one.",
)
_only_task = click.option("--only-task", multiple=True, metavar="ID", help="This task only. May be repeated.")
_repeats = click.option(
    "--repeats",
    type=click.IntRange(1, 100),
    default=REPEATS,
    show_default=True,
    help="Test runs on each tree.",
)
_concurrency = click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=_CORES,
    help="Tasks at once.  [default: the cores, 8 at most]",
)
_SECONDS = click.FloatRange(0, 604_800, min_open=True)
_no_progress = click.option("--no-progress", is_flag=True, help="No progress bar.")


@click.group()
def command() -> None:
    """Make a suite of tasks, and check it. Only `describe` launches an agent.

    \b
    Example:
      trysquare tasks mine ~/code/my-project && trysquare tasks check
    """


@command.command()
@options.scenario
@_only_task
@_repeats
@_concurrency
@click.option("--timeout", type=_SECONDS, help="Seconds for one command.  [default: the scenario's]")
@_no_progress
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
    sys.exit(0 if _check(_load(scenario, config, **load), only_task, repeats, _events(no_progress)) else 1)


@command.command("describe")
@options.scenario
@_only_task
@click.option("--dry-run", is_flag=True, help="Print the plan, and spend nothing.")
@click.option("--retry", is_flag=True, help="Pay again for the calls that gave no ticket.")
@_no_progress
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
    experiment, events = _load(scenario, config), _events(no_progress)
    tasks = selected_tasks(experiment, only_task)
    with closing(choose_executor(Host.of(experiment, experiment.file), events.say)) as executor:
        described = Describer(experiment, tasks, executor, events).describe(dry_run=dry_run, retry=retry)
    if not dry_run:
        events.say("")
        sound = _check(_load(scenario, config, concurrency=_CORES), only_task, REPEATS, events)
        sys.exit(0 if described and sound else 1)


@command.command()
@click.argument("repo")
@_into
@click.option(
    "--test-command",
    metavar="COMMAND",
    help="{tests} stands for the commit's test files.  [default: the scenario's, or the language's usual]",
)
@click.option(
    "--tests",
    "test_globs",
    multiple=True,
    metavar="GLOB",
    help="The test files. May be repeated.  [default: tests/, test_*.py, *_test.*, *.test.* and the like]",
)
@_setup
@_prepare
@_report
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True, help="Tasks to stop at.")
@click.option("--rev", default="HEAD", show_default=True, help="The commit to go back from, or OLD..NEW.")
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Take no older commit."
)
@click.option(
    "--path",
    "within",
    multiple=True,
    metavar="GLOB",
    help="Take commits that change a source there. May be repeated.",
)
@click.option(
    "--max-lines",
    "most_lines",
    type=click.IntRange(min=1),
    default=500,
    show_default=True,
    help="Drop commits that change more lines of source.",
)
@click.option("--retry", is_flag=True, help="Try again the commits that their tests ruled out.")
@_repeats
@_concurrency
@click.option("--timeout", type=_SECONDS, default=120, show_default=True, help="Seconds for one command.")
@_no_progress
@options.config
def mine(
    repo: str,
    into: Path | None,
    test_command: str | None,
    setup: str | None,
    prepare: tuple[str, ...],
    report: str | None,
    rev: str,
    concurrency: int,
    timeout: float,
    no_progress: bool,
    config: Path | None,
    **search: Any,
) -> None:
    """Make tasks of the commits whose tests fail before them and pass after.

    REPO is a path, or a name from [repos]. Run it again to go on where it stopped.

    \b
    Example:
      trysquare tasks mine ~/code/my-project --test-command "python3 -m pytest -q {tests}"
    """

    folder, events = TaskFolder(into or Path(), config), _events(no_progress)
    machine = folder.config.machine
    repository = find_repository(repo, machine)
    base, tip = span(repository, rev)
    if not into and folder.folder.is_relative_to(repository.folder):
        raise Refusal(
            f"That would write hidden tests and solutions inside {repository.folder}. "
            "Name a folder for them, best outside it: --into ../my-experiment"
        )
    test_command = test_command or _usual_command(folder, repository.folder, bool(setup))
    test_setup = TestSetup(folder, test_command, setup, prepare, report)
    unknown = {} if repository.name in machine.repos else {repository.name: str(repository.folder)}
    host = tasks_host(
        replace(machine, repos=machine.repos | unknown),
        Limits(concurrency, timeout),
        folder.folder,
        own_clones=True,
    )
    with CheckPool(choose_executor(host, events.say), concurrency) as pool:
        pool.need_sandbox()
        events.say(f"Mining {repository.name} with: {test_command}")
        wanted = MiningOptions(repo=repository.name, tip=tip, base=base, **search)
        if not Miner(folder, test_setup, wanted, host, pool, events).mine():
            raise Refusal("No commit makes a task.")
    read = "Read tasks/*/prompt.md. To have your agent rewrite them as tickets: trysquare tasks describe"
    _list(folder.next_steps(str(repository.folder), unknown, *folder.link(events.say), read))


@command.command("import")
@click.argument("file", type=options.PATH)
@_into
@click.option(
    "--test-command",
    default="python3 -m pytest {tests}",
    show_default=True,
    metavar="COMMAND",
    help="{tests} stands for the instance's test files.",
)
@_setup
@_prepare
@_report
@click.option("--only", multiple=True, metavar="NAME", help="An instance id or owner/name. May be repeated.")
@_no_progress
@options.config
def import_(
    file: Path,
    into: Path | None,
    test_command: str,
    setup: str | None,
    prepare: tuple[str, ...],
    report: str | None,
    only: tuple[str, ...],
    no_progress: bool,
    config: Path | None,
) -> None:
    """Make tasks of SWE-bench instances, from JSON Lines or a JSON array.

    \b
    Example:
      trysquare tasks import instances.jsonl --only pallets/flask --setup ./install.sh
    """
    instances, folder = select(read_instances(file), only), TaskFolder(into or Path(), config)
    test_setup = TestSetup(folder, test_command, setup, prepare, report)
    events, host = (
        _events(no_progress),
        tasks_host(folder.config.machine, Limits(), folder.folder, own_clones=True),
    )
    with CheckPool(choose_executor(host, events.say), 1):
        if not import_instances(instances, folder, test_setup, host, events):
            raise Refusal("Not every instance was imported. Mend those above and run again, or use --only.")
    _list(folder.next_steps("PATH/OF/A/CLONE", {}, *folder.link(events.say)))


def _load(scenario: Path, config: Path | None, **overrides: Any) -> Experiment:
    if scenario.name == "tasks.toml":
        raise Refusal(f'Give the scenario, not {scenario}; under its [scenario], set tasks = "tasks.toml".')
    return load_scenario(scenario, config, **overrides)


def _check(experiment: Experiment, only: tuple[str, ...], repeats: int, events: Events) -> bool:
    host = tasks_host(experiment.machine, experiment.load, experiment.file.parent)
    pool = CheckPool(choose_executor(host, events.say), experiment.load.concurrency)
    return check_tasks(experiment, only, repeats, pool, events)


def _events(no_progress: bool) -> Events:
    """Return events that this terminal draws. Their bar ends with the command, however that ends."""
    events = Events(Screen(progress=not no_progress).show)
    click.get_current_context().call_on_close(lambda: events.emit(Progress()))
    return events


def _usual_command(folder: TaskFolder, repo: Path, installed: bool) -> str:

    task = folder.scenario.task if folder.scenario else None
    if not (usual := (task and task.test_command) or describe(str(repo), folder.folder).test_command):
        raise Refusal(f'Nothing says how to test {repo}. Give it, as in: --test-command "make test"')
    return narrowed(usual, (repo / "src").is_dir() and not (installed or (task and task.setup)))


def _list(steps: Iterable[str]) -> None:
    click.echo("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))
