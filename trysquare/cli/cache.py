from datetime import datetime
from pathlib import Path

import click

from trysquare.cli import options
from trysquare.spec.config import load_config
from trysquare.wording import counted
from trysquare.workspace.install import CACHE_SIZE, kept_in, shrink


@click.command()
@click.option("--clear", is_flag=True, help="Remove every install that no launch is using.")
@options.config
def command(clear: bool, config: Path | None) -> None:
    """Show the installs that are kept between matrices, or clear them.

    \b
    Example:
      trysquare cache --clear
    """
    cache = load_config(Path(), config).machine.installs
    if clear:
        shrink(cache, 0)
    kept = sorted(kept_in(cache), key=lambda install: -install.used)
    for install in kept:
        used = datetime.fromtimestamp(install.used).astimezone()
        click.echo(f"{install.size / 1e6:8.1f} MB  last used {used:%Y-%m-%d %H:%M}  {install.label}")
    size = f"{sum(install.size for install in kept) / 1e9:.2f} GB of at most {CACHE_SIZE / 1e9:.0f} GB"
    click.echo(f"{counted(len(kept), 'install')}{' still in use' * bool(clear and kept)}, {size}, in {cache}")
