"""This package holds the agents that trysquare can launch, and alone knows their names and formats."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from trysquare.errors import Refusal, suggestion

if TYPE_CHECKING:
    from trysquare.agents.base import Agent

_REGISTRY = {
    "pi": "trysquare.agents.pi:Pi",
    "claude": "trysquare.agents.claude:Claude",
    "codex": "trysquare.agents.codex:Codex",
    "opencode": "trysquare.agents.opencode:Opencode",
    "command": "trysquare.agents.command:CommandAgent",
}
NAMES = tuple(_REGISTRY)


@cache
def agent(cli: str) -> "Agent":
    if cli not in _REGISTRY:
        raise Refusal(f"cli cannot be {cli!r}. {suggestion(cli, NAMES)}")
    found: Agent = resolve_name(_REGISTRY[cli])()
    return found
