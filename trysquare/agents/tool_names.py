"""Lists each agent's names for the tools that run a command, read a file, load a skill and delegate."""

from typing import NamedTuple

from msgspec import Struct


class Tool(NamedTuple):
    name: str
    argument: str
    """This argument holds the command, the path or the name."""


class Tools(Struct, frozen=True):
    """An agent that has no tool for reading uses its shell, and one that has none for skills reads them."""

    shell: Tool | None = None
    read: Tool | None = None
    skill: Tool | None = None
    subagent: Tool | None = None
    editing: tuple[str, ...] = ()
    server_prefix: str = "mcp__{}__"
    """The tools of an MCP server have names that start so."""
    shell_as_offered: Tool | None = None
    """The model calls the shell by this name, where the transcript has another."""
    programs: tuple[str, ...] = ()
    """The tools fail without these programs, unless the agent can download them in every run."""


CLAUDE = Tools(
    Tool("Bash", "command"),
    Tool("Read", "file_path"),
    Tool("Skill", "skill"),
    Tool("Agent", "subagent_type"),
    editing=("Edit", "Write", "NotebookEdit"),
)
CODEX = Tools(
    Tool("command_execution", "command"),
    subagent=Tool("spawn_agent", "agent_type"),
    editing=("file_change",),
    shell_as_offered=Tool("exec_command", "cmd"),
)
PI = Tools(
    Tool("bash", "command"),
    Tool("read", "path"),
    subagent=Tool("subagent", "agent"),
    editing=("edit", "write"),
)
OPENCODE = Tools(
    Tool("bash", "command"),
    Tool("read", "filePath"),
    Tool("skill", "name"),
    Tool("task", "subagent_type"),
    editing=("edit", "write", "apply_patch"),
    server_prefix="{}_",
    programs=("rg",),
)
COMMAND = Tools()
