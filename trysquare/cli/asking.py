"""The question that comes between a plan and its launch."""

import click

from trysquare.errors import Refusal
from trysquare.wording import counted


def ask_to_pay(runs: int) -> None:
    try:
        agreed = click.confirm(f"Pay for {counted(runs, 'run') if runs else 'the judge'}?")
    except click.Abort:
        agreed = False
    if not agreed:
        raise Refusal("\nNothing was launched. To go ahead, answer y or add --yes.")
