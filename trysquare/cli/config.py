from contextlib import suppress
from pathlib import Path

import click

from trysquare.cli import options
from trysquare.doctor.listing import settings, shown
from trysquare.errors import Refusal
from trysquare.spec import user_config
from trysquare.spec.config import load_config


@click.group()
def command() -> None:
    """Show this machine's settings, or change your own.

    \b
    Example:
      trysquare config set repos.shop ~/code/shop
    """


@command.command()
@click.argument("scenario", type=options.PATH, required=False)
@options.config
def show(scenario: Path | None, config: Path | None) -> None:
    """Print each value in force and where it came from.

    \b
    Example:
      trysquare config show scenario.toml
    """
    if scenario is None or scenario.is_dir():
        folder = scenario or Path()
        scenario = file if (file := folder / "scenario.toml").is_file() else None
    else:
        folder = scenario.parent
    rows = list(settings(load_config(folder, config), scenario))
    keys, values = (min(60, max(len(row[column]) for row in rows)) for column in (0, 1))
    for key, value, origin in rows:
        click.echo(f"{key:<{keys}}  {value:<{values}}  {origin}")


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
def set_(key: str, value: str) -> None:
    """Set KEY in the per-user config, keeping its comments and other keys.

    \b
    Example:
      trysquare config set build.build_jobs 4
    """
    from trysquare.doctor.editing import set_value  # It loads the YAML writer, which `show` has no use for.

    click.echo(f"{key} = {shown(set_value(key, value))} in {user_config.file()}")
    with suppress(Refusal):
        origins = load_config(Path()).origins
        if (origin := origins.get(key) or origins.get(f"defaults.{key}")) not in (None, user_config.file()):
            click.echo(f"! In this folder, {origin} sets it too, and comes first.")
