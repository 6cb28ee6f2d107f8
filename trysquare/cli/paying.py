"""What comes between a plan and its launch: the budgets, and the question."""

import click

from trysquare.errors import Refusal
from trysquare.launch.budget import Budget
from trysquare.wording import counted


def budgets_of(max_cost: float | None, max_tokens: int | None) -> list[Budget]:
    limits = ((max_cost, True), (max_tokens, False))
    return [Budget(limit, in_money=in_money) for limit, in_money in limits if limit]


def ask_to_pay(runs: int) -> None:
    try:
        agreed = click.confirm(f"Pay for {counted(runs, 'run') if runs else 'the judge'}?")
    except click.Abort:
        agreed = False
    if not agreed:
        raise Refusal("\nNothing was launched. To go ahead, answer y or add --yes.")
