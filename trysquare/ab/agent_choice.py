"""Chooses the agent of each side: as typed, or else as last time, or else as the user has set it up."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from trysquare.agents import NAMES, agent
from trysquare.errors import Refusal
from trysquare.spec.model import Contents, Inputs
from trysquare.spec.reader import Reader
from trysquare.spec.schema import UNSTATED

Table = dict[str, Any]
KEYS = ("cli", "provider", "model", "thinking")
_SHOWN = (*KEYS, "command")


class Choice(NamedTuple):
    keys: Table
    """These are the keys of `[agent]`."""
    origins: dict[str, str]
    """This says where each value that was not typed comes from."""

    def __str__(self) -> str:
        stated = [key for key in _SHOWN if self.keys.get(key, UNSTATED) != UNSTATED]
        words = ", ".join(f"{key} {self.keys[key]}" for key in stated)
        by_origin = {
            origin: ", ".join(key for key in self.origins if self.origins[key] == origin)
            for origin in self.origins.values()
        }
        sources = "; ".join(f"{keys} {origin}" for origin, keys in by_origin.items())
        return f"{words} ({sources})" if sources else words


def choose_cli(typed: Table, last: Table) -> str:
    if cli := typed.get("cli") or ("command" in typed and "command"):
        return str(cli)
    installed = [name for name in NAMES if (program := agent(name).program) and shutil.which(program)]
    if last.get("cli") in installed or "command" in last:
        return str(last["cli"])
    if len(installed) > 1:
        raise Refusal(f"Several agents are installed: {', '.join(installed)}. Choose one with --cli.")
    if not installed:
        programs = ", ".join(filter(None, (agent(name).program for name in NAMES)))
        raise Refusal(f"No agent is on PATH. Install one of {programs}; or give your own with --command.")
    return installed[0]


def choose_agent(cli: str, typed: Table, last: Table, prefix: str = "--") -> Choice:
    """Fill in what is not `typed`. The options that would give it begin with `prefix`."""
    program = agent(cli).program
    if not program and "command" not in typed | last:
        raise Refusal("A `command` agent needs its program. Give it with --command.")
    # An agent in an image need not be on this machine.
    if program and not (shutil.which(program) or "image" in last):
        raise Refusal(f"{program} is not on PATH. Install it, or choose another agent with {prefix}cli.")
    if program and "command" in typed:
        raise Refusal(f"--command is for a program of your own. Leave out --cli {cli}, or --command.")
    keys, origins = {"cli": cli} | typed, dict[str, str]()
    # A command that is typed anew and takes no model must not be labelled with the last one's.
    is_same = last.get("cli") == cli and "{model}" in typed.get("command", "{model}")
    layers = {
        "as last time": last if is_same else {},
        f"as {cli} is set up" if program else "": agent(cli).preferences()._asdict(),
    }
    for origin, layer in layers.items():
        # One provider's model means nothing to another.
        is_foreign = program and keys.get("provider", layer.get("provider")) != layer.get("provider")
        for key, value in layer.items():
            if value and key not in keys and not (is_foreign and key == "model"):
                keys[key] = value
                origins |= {key: origin} if origin and key in _SHOWN and value != UNSTATED else {}
    if missing := [key for key in KEYS if key not in keys]:
        raise Refusal(
            f"The settings of {cli} do not say which {' and '.join(missing)} to measure. "
            f"Give {' and '.join(prefix + key for key in missing)}, as you would name it to {cli}."
        )
    return _checked(Choice(keys, origins))


def choose_head(base: Choice, typed: Table) -> Choice:
    """Return the head's agent, which is the base's but for what is `typed`."""
    if typed.get("cli", base.keys["cli"]) == base.keys["cli"]:
        return _checked(Choice(base.keys | typed, {}))
    if "command" in base.keys:
        raise Refusal("--head-cli cannot be compared with --command. Write a scenario: trysquare init")
    return choose_agent(typed["cli"], typed, {}, "--head-")


def _checked(choice: Choice) -> Choice:
    """Refuse what the agent cannot take now, and not after minutes of mining."""
    contents, keys = Contents(), {key: choice.keys[key] for key in KEYS}
    if command := choice.keys.get("command"):
        for key in ("provider", "model", "thinking"):
            if f"{{{key}}}" in command and keys[key] == UNSTATED:
                value = "LEVEL" if key == "thinking" else "NAME"
                raise Refusal(f"--command has {{{key}}}, and nothing to put there. Add --{key} {value}.")
        keys["command"] = Reader(Path("trysquare ab"), contents).agent_program(command, "--command")
    agent(keys["cli"]).check(
        Inputs(repo="", etalon="", prompt=contents.add(b"Do the task."), **keys), contents
    )
    return choice
