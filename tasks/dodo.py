"""The graph as a dodo file gives it to the `doit` command."""

import atexit
import getopt
import signal
import sys
from functools import cache
from pathlib import Path
from typing import Any

import doit
from doit import doit_cmd

from trysquare.errors import Refusal, explain, suggestion
from trysquare.loading import open_matrix
from trysquare.terminal.shown_launch import open_launch

from .engine import namespace
from .graph import Graph

_VARIABLES = ("scenario", "out", "config")
_HARMLESS = ("f:d:kacv:", ["file=", "dir=", "seek-file", "always-execute", "continue", "verbosity="])


@cache
def dodo(scenario: str = "scenario.toml", out: str = "out") -> dict[str, Any]:
    """Return the dodo file's names. The arguments are the variables' defaults, relative to that file."""
    try:
        given = _variables()
        executes = _check_command_line(sys.argv[1:])
        if not executes:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `doit list | head` should end quietly.
        paths = {"scenario": Path(scenario), "out": Path(out)} | given
        launch = open_launch(*open_matrix(paths["scenario"], paths["out"], paths.get("config")))
        atexit.register(launch.__exit__)
        if executes and launch.archive.exists:
            launch.lock()
        return namespace(Graph(launch))
    except (Refusal, OSError) as error:
        sys.exit(explain(error))


def _variables() -> dict[str, Path]:
    """Return the variables, and refuse others: doit takes any word with `=` for one, and runs all."""
    given = doit_cmd._CMDLINE_VARS or {}
    for name, value in given.items():
        if name not in _VARIABLES:
            raise Refusal(
                f"doit reads {name}={value} as a variable, and there is no {name!r}. "
                f"{suggestion(name, _VARIABLES)} For the names of steps, see: doit list --all"
            )
        if not value:
            raise Refusal(f"{name}= has no value. Give it a path.")
    return {name: doit.get_initial_workdir() / Path(value).expanduser() for name, value in given.items()}


def _check_command_line(arguments: list[str]) -> bool:
    """Refuse a command line that would mislead, and return whether doit is about to execute steps."""
    words = [word for word in arguments if word.startswith("-") or "=" not in word]
    try:
        words = getopt.getopt(words, *_HARMLESS)[1]
        if words[:1] == ["ignore"]:
            raise Refusal(
                "`doit ignore` would be forgotten at once, since the archive is the only state. "
                "Name the steps that you want instead, or use `trysquare run --only CELL`."
            )
        if (
            words
            and words[0] != "run"
            and words[0] in {command.get_name() for command in doit_cmd.DoitMain.DOIT_CMDS}
        ):
            return False
        names = getopt.getopt(words[words[:1] == ["run"] :], *_HARMLESS)[1]
    except getopt.GetoptError as error:
        raise Refusal(
            f"doit's option {'--' if error.opt[1:] else '-'}{error.opt} would not do here what it seems to. "
            "For the output folder, write out=DIR. For the concurrency, use `trysquare run --concurrency`."
        ) from None
    if len(set(names)) < len(names):
        raise Refusal("A step is named twice, after which doit drops the rest. Name each once.")
    return True
