"""The `trysquare` command. Each subcommand is `command` in the module of its name."""

import importlib
import os
import sys

import click

from trysquare.collector import collect_less
from trysquare.errors import Refusal, explain

COMMANDS = {
    "ab": "Find whether your change to the agent's set-up helps.",
    "ablate": "Find which parts of a rules file earn their tokens.",
    "cache": "Show the installs that are kept between matrices, or clear them.",
    "compare": "Set two archives' scores side by side.",
    "config": "Show this machine's settings, or change your own.",
    "doctor": "Check that this machine can measure, and say how to mend what it lacks.",
    "doit": "Run doit from trysquare's own installation.",
    "export": "Write the runs in another tool's format.",
    "feedback": "Read, cell by cell, what the agents said about their prompts.",
    "form": "Write a shuffled form that names no cell, for a person to score.",
    "gate": "Pass or fail one cell, for CI.",
    "init": "Write the files of a new experiment. Never overwrites one.",
    "power": "Show the chance to establish a gap, and what it takes.",
    "rehearse": "Show, at no cost, what each cell's model would receive.",
    "render": "Rescore what is stale and rebuild the report, for free.",
    "replay": "Rebuild runs' trees from the etalon and their patches.",
    "run": "Measure what is missing, score it and write the report.",
    "schema": "Print a file's JSON Schema, for completion in editors.",
    "status": "Show how far a matrix is and what it has cost, even while it runs.",
    "tasks": "Make a suite of tasks, and check it. Only `describe` launches an agent.",
    "validate": "Check the files as `run` would, and write nothing.",
}
"""Each with its line in `trysquare --help`, which therefore has to import none of them."""


class Commands(click.Group):
    """It imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        collect_less()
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
