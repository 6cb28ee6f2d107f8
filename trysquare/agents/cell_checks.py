"""Refuses, before anything is spent, the settings of a cell that every real agent would ignore or alter."""

import re
from collections import Counter
from collections.abc import Collection

from trysquare.agents import bricks
from trysquare.errors import Refusal, suggestion
from trysquare.spec.model import Contents, Inputs
from trysquare.spec.schema import UNSTATED

DEFAULT_LEVEL = "default"
"""This thinking level asks for none, and is for a model that has no levels."""


def check_cell(inputs: Inputs, contents: Contents, levels: Collection[str]) -> None:
    cli = f'cli = "{inputs.cli}"'
    if inputs.command:
        raise Refusal(f'{cli} would ignore `command`. Remove it, or set cli = "command".')
    if not inputs.usage:
        raise Refusal(f'{cli} reports its usage. Remove `usage = false`, which is for cli = "command".')
    check_stated(inputs, ("provider", "model", "thinking"), cli)
    if inputs.thinking not in levels:
        hint = suggestion(inputs.thinking, levels)
        known = "" if hint.startswith("Known") else f" It has {', '.join(levels)}."
        raise Refusal(f"{cli} has no thinking level {inputs.thinking!r}. {hint}{known}")
    if not contents.text(inputs.prompt).strip():
        raise Refusal(f"{cli} would not call the model on an empty prompt. Write one.")
    if inputs.system and not contents.text(inputs.system).strip():
        raise Refusal(f"{cli} would ignore an empty `system`. Write a system prompt, or remove the key.")
    named = {
        "skill": Counter(skill.name for skill in bricks.skills(inputs, contents)),
        "subagent": Counter(agent.name for agent in bricks.subagents(inputs, contents)),
        "server": Counter(server.name for server in bricks.servers(inputs, contents)),
    }
    for kind, names in named.items():
        if twice := next((name for name in names if names[name] > 1), None):
            raise Refusal(f"Two bricks hold a {kind} named {twice!r}, and one would be ignored. Rename it.")


def check_stated(inputs: Inputs, keys: Collection[str], needed_by: str) -> None:
    if absent := [key for key in keys if getattr(inputs, key) == UNSTATED]:
        raise Refusal(f"[agent] lacks {', '.join(map(repr, absent))}, which {needed_by} needs. Add it.")


def check_slash_command(inputs: Inputs, contents: Contents, allowed: Collection[str] = ()) -> None:
    """Refuse a prompt that starts with a /command, unless the cell has an extension that may define it."""
    command = re.match(r"\s*/([\w:-]+)(\s|$)", contents.text(inputs.prompt))
    if command and command[1] not in allowed and not bricks.of_kind(inputs, "extension"):
        raise Refusal(
            f'cli = "{inputs.cli}" would take /{command[1]} for a command of its own, and the prompt might '
            "never reach the model. Begin the prompt with another word."
        )
