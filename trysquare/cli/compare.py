from pathlib import Path

import click

from trysquare.archive.folder import Archive
from trysquare.cli import options
from trysquare.report.compare import compare
from trysquare.terminal.screen import Screen


@click.command()
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
def command(a: Path, b: Path) -> None:
    """Set two archives' scores side by side.

    Every difference in their set-up is listed below the scores. Different etalons are refused.

    \b
    Example:
      trysquare compare out/scope_v1_scripted_dice_n10 out/scope_v1_scripted_dice_n20
    """
    Screen().say("\n".join(compare(Archive.named(a), Archive.named(b))))
