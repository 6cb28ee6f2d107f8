"""The `trysquare` command. Each module here that defines `command` is a subcommand of that name."""

import importlib
import os
import pkgutil
import sys

import click

from trysquare.errors import Refusal, explain

_NOT_COMMANDS = {"options"}


class Commands(click.Group):
    """Imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({module.name for module in pkgutil.iter_modules(__path__)} - _NOT_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (Refusal, OSError) as error:
            sys.exit(explain(error))


@click.command(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="trysquare", prog_name="trysquare")
def main() -> None:
    """Measure whether a change to your coding agent's set-up really helps.

    \b
    Example, offline and free:
      trysquare init --example demo && cd demo && trysquare run
    """
