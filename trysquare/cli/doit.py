import os
import sys

import click


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run doit from trysquare's own installation.

    A doit that was installed apart cannot import trysquare.

    \b
    Example:
      trysquare doit list --all --status
    """
    os.execv(sys.executable, [sys.executable, "-m", "doit", *arguments])
