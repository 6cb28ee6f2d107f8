import shlex
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from trysquare.cli import options
from trysquare.cli.graph import execute
from trysquare.cli.paying import budgets_of
from trysquare.loading import open_matrix
from trysquare.plan.plan import LaunchOptions, Plan
from trysquare.terminal.plans import announce
from trysquare.terminal.shown_launch import open_launch
from trysquare.wording import label

_EVERY_CELL = "\0"


@click.command()
@options.scenario
@options.out
@click.option("--dry-run", is_flag=True, help="Print the plan and the runs in order, and launch nothing.")
@click.option(
    "--resume", is_flag=True, expose_value=False, help="Launch only the runs that are missing (the default)."
)
@click.option(
    "--until-complete",
    "passes",
    type=click.IntRange(1, 100),
    is_flag=False,
    flag_value=3,
    default=1,
    metavar="[N]",
    help="Go over the runs that gave no result again, in N passes at most (3).",
)
@click.option("--only", multiple=True, metavar="CELL", help="Launch this cell only. May be repeated.")
@click.option("--only-task", multiple=True, metavar="ID", help="Launch this task only. May be repeated.")
@click.option(
    "--overwrite",
    multiple=True,
    is_flag=False,
    flag_value=_EVERY_CELL,
    metavar="[CELL]",
    help="Move this cell's runs (or all) to superseded/ and pay for them again. May be repeated.",
)
@click.option("--extend", is_flag=True, help="Copy the runs of the same matrix at fewer repetitions.")
@options.max_cost
@options.max_tokens
@options.repetitions
@click.option("--concurrency", type=click.IntRange(1, 256), help="Agents and judges at once.")
@click.option("--timeout", type=options.Positive(0, 604_800, min_open=True), help="Seconds for one attempt.")
@click.option("--no-progress", is_flag=True, help="No live view.")
@options.config
def command(
    scenario: Path,
    out: Path | None,
    config: Path | None,
    dry_run: bool,
    passes: int,
    only: tuple[str, ...],
    only_task: tuple[str, ...],
    overwrite: tuple[str, ...],
    extend: bool,
    no_progress: bool,
    max_cost: float | None,
    max_tokens: int | None,
    **overrides: float | None,
) -> None:
    """Measure what is missing, score it and write the report.

    \b
    Example:
      trysquare run scenario.toml -o out --dry-run
    """
    experiment, archive = open_matrix(scenario, out, config, **overrides)
    cells = None if not overwrite else () if _EVERY_CELL in overwrite else overwrite
    paths = {"": scenario if scenario != Path("scenario.toml") else None, "-o": out, "--config": config}
    typed = [
        word
        for flag, value in (paths | {"--repetitions": overrides["repetitions"]}).items()
        if value
        for word in (flag, str(value))
    ]
    wanted = LaunchOptions(
        only, only_task, cells, extend, shlex.join(["trysquare", "run", *filter(None, typed)])
    )
    budgets = budgets_of(max_cost, max_tokens)
    for _ in range(passes):
        with open_launch(experiment, archive, wanted, budgets, not no_progress) as launch:
            if dry_run:
                # It connects to no cluster, and this machine cannot speak for a cluster's workers.
                announce(launch, None if experiment.machine.cluster else launch.executor)
                order = (f"{n:>5}  {run.id}  {label(run)}" for n, run in enumerate(launch.plan.pending, 1))
                launch.events.say("\n".join([*order, "Dry run: nothing was launched or written."]))
                return
            code = execute(launch, "matrix")
        wanted = replace(wanted, overwrite=None, extend=False)
        if not code or launch.scheduler.stopped or not Plan(experiment, archive, wanted).wanted:
            break
    sys.exit(code)
