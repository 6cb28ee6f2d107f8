"""Defines `tasks mine` and `tasks import`, which write tasks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from trysquare.cli import options
from trysquare.cli.tasks import shared
from trysquare.cluster import choose_executor
from trysquare.errors import Refusal
from trysquare.spec.model import Limits
from trysquare.suites.check_pool import CheckPool, tasks_host
from trysquare.suites.instances import read_instances
from trysquare.suites.mine import MOST_LINES, TIMEOUT, MiningOptions
from trysquare.suites.mining import mine_into
from trysquare.suites.origin import find_repository, span
from trysquare.suites.swebench import import_instances, select
from trysquare.suites.task_folder import TaskFolder
from trysquare.suites.test_setup import TestSetup
from trysquare.wording import counted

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


@click.command()
@click.argument("repo")
@_into
@click.option(
    "--test-command",
    metavar="COMMAND",
    help="{tests} stands for the commit's test files.  [default: the scenario's, or each commit's own]",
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
    default=MOST_LINES,
    show_default=True,
    help="Drop commits that change more lines of source.",
)
@click.option("--retry", is_flag=True, help="Try again the commits that their tests ruled out.")
@shared.repeats
@shared.concurrency
@click.option(
    "--timeout", type=shared.SECONDS, default=TIMEOUT, show_default=True, help="Seconds for one command."
)
@shared.no_progress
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

    folder, events = TaskFolder(into or Path(), config), shared.events(no_progress)
    machine = folder.config.machine
    repository, pointed_at = find_repository(repo, machine)
    base, tip = span(repository, rev)
    if not into and folder.folder.is_relative_to(repository.folder):
        raise Refusal(
            f"That would write hidden tests and solutions inside {repository.folder}. "
            "Name a folder for them, best outside it: --into ../my-experiment"
        )
    test_setup = TestSetup(folder, test_command, setup, prepare, report)
    wanted = MiningOptions(repo=repository.name, tip=tip, base=base, **search)
    kept = mine_into(folder, repository, pointed_at, test_setup, wanted, Limits(concurrency, timeout), events)
    if not kept:
        raise Refusal("No commit makes a task.")
    if kept == wanted.limit:
        events.say(f"Stopped at {counted(kept, 'task')}. For more, raise --limit.")
    unknown = {} if repository.name in machine.repos else {repository.name: str(repository.folder)}
    read = "Read tasks/*/prompt.md. To have your agent rewrite them as tickets: trysquare tasks describe"
    _list(folder.next_steps(str(repository.folder), unknown, *folder.link(events.say), read))


@click.command("import")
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
@shared.no_progress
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
        shared.events(no_progress),
        tasks_host(folder.config.machine, Limits(), folder.folder, own_clones=True),
    )
    with CheckPool(choose_executor(host, events.say), 1):
        if not import_instances(instances, folder, test_setup, host, events):
            raise Refusal("Not every instance was imported. Mend those above and run again, or use --only.")
    _list(folder.next_steps("PATH/OF/A/CLONE", {}, *folder.link(events.say)))


def _list(steps: Iterable[str]) -> None:
    click.echo("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))
