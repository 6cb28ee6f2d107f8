import click

from trysquare.cli.tasks.checking import check, describe_
from trysquare.cli.tasks.making import import_, mine


@click.group(commands=[check, describe_, mine, import_])
def command() -> None:
    """Make a suite of tasks, and check it. Only `describe` launches an agent.

    \b
    Example:
      trysquare tasks mine ~/code/my-project && trysquare tasks check
    """
