import sys
from pathlib import Path
from typing import Any

import click

from trysquare.cli import options

_EVERY_CELL = "\0"


class _Positive(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        # NaN is in every range, and as a limit would stop nothing.
        return number if number > 0 else self.fail(f"{value} is not a positive number.", param, ctx)


@click.command()
@options.scenario
@options.out
@click.option(
    "--dry-run", is_flag=True, help="Print the plan and the runs in order. Touches neither disk nor network."
)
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
@click.option(
    "--max-cost",
    type=_Positive(0, min_open=True),
    metavar="DOLLARS",
    help="Stop before this launch spends more.",
)
@click.option("--max-tokens", type=click.IntRange(min=1), metavar="N", help="The same, in tokens in and out.")
@options.repetitions
@click.option("--concurrency", type=click.IntRange(1, 256), help="Agents at once.")
@click.option("--timeout", type=_Positive(0, 604_800, min_open=True), help="Seconds for one attempt.")
@click.option("--no-progress", is_flag=True, help="No progress bar.")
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
    from trysquare.measuring import wording
    from trysquare.measuring.budget import Budget
    from trysquare.measuring.launch import Launch
    from trysquare.measuring.measurer import announce
    from trysquare.measuring.plan import Plan, Wishes
    from trysquare.measuring.screen import Screen
    from trysquare.measuring.spending import Spending
    from trysquare.report.planning import reach_line
    from trysquare.scoring.judge import Judges

    experiment, archive = options.open_matrix(scenario, out, config, **overrides)
    cells = None if not overwrite else () if _EVERY_CELL in overwrite else overwrite
    wishes = Wishes(only, only_task, cells, extend)
    limits = ((max_cost, True), (max_tokens, False))
    budgets = [Budget(limit, in_money=in_money) for limit, in_money in limits if limit]
    with Launch(experiment, archive, Screen(progress=not no_progress)) as launch:
        if dry_run:
            plan = Plan(experiment, archive, wishes)
            announce(launch, plan, Judges(launch).check(plan), reach_line(plan))
            Spending(launch, plan, budgets).check()
            order = (
                f"{number:>5}  {run.id}  {wording.label(run)}" for number, run in enumerate(plan.pending, 1)
            )
            launch.screen.say("\n".join([*order, "Dry run: nothing was launched or written."]))
            return
        for _ in range(passes):
            code = options.graph().execute(launch, "matrix", wishes=wishes, budgets=budgets)
            wishes = Wishes(only, only_task)
            if not code or launch.stopping or not Plan(experiment, archive, wishes).wanted:
                break
    sys.exit(code)
