"""Finds the hooks and MCP servers of a cell's tree that cannot start, without running any."""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from trysquare.agents.actions import simple_commands
from trysquare.agents.files import settings
from trysquare.agents.files.agent_tree import AgentTree
from trysquare.spec.reader import INTERPRETER
from trysquare.workspace.files import EXECUTABLE
from trysquare.workspace.listing import content, text

_PROJECT_FOLDER = re.compile(r"\$\{?CLAUDE_PROJECT_DIR(:-\.)?\}?|\$\(git rev-parse --show-toplevel\)")
_SHELL_WORDS = {
    "cd",
    "exit",
    "exec",
    "source",
    ".",
    ":",
    "export",
    "set",
    "command",
    "eval",
    "read",
    "{",
    "!",
}
_SHELL_WORDS |= {"if", "for", "while", "case", "[["}


class Obstacle(NamedTuple):
    file: str
    """This settings file declares what cannot start."""
    text: str
    certain: bool
    """It is not certain where the shell may get past it, or where it depends on the machine."""


def local_servers(tree: AgentTree) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the file, the name and the command of each enabled MCP server that runs as a program."""
    for file, table in tree.tables(tree.layout.servers).items():
        for name, server in table.items():
            if isinstance(server, dict) and server.get("command") and server.get("enabled") is not False:
                parts = (server["command"], server.get("args") or [])
                yield (
                    file,
                    name,
                    [str(w) for part in parts for w in (part if isinstance(part, list) else [part])],
                )


def obstacles(tree: AgentTree, *, on_this_machine: bool) -> Iterator[Obstacle]:
    layout = tree.layout
    for file in dict.fromkeys((*layout.servers.files, *layout.hooks.files)):
        if file in tree.files and settings.parse(file, tree.files[file].file) is None:
            yield Obstacle(file, f"{file} does not parse. Correct its syntax", True)
    commands = [
        (file, f"the MCP server {name}", shlex.join(argv)) for file, name, argv in local_servers(tree)
    ]
    for file, events in tree.tables(layout.hooks).items():
        commands += [(file, f"a {event} hook", line) for event in events for line in _commands(events[event])]
    for file, what, line in commands:
        parsed = simple_commands(_PROJECT_FOLDER.sub(".", line))
        if parsed and (found := _obstacle(tree, parsed[0], on_this_machine)):
            yield Obstacle(file, f"{what} of {file} cannot start: {found[0]}", found[1] and len(parsed) == 1)


def _commands(hooks: Any) -> Iterator[str]:
    if isinstance(hooks, dict) and isinstance(hooks.get("command"), str):
        yield hooks["command"]
    elif isinstance(hooks, dict | list):
        for part in hooks.values() if isinstance(hooks, dict) else hooks:
            yield from _commands(part)


def _obstacle(tree: AgentTree, words: list[str], on_this_machine: bool) -> tuple[str, bool] | None:
    """Return what keeps a command from starting, and whether the tree alone shows it."""
    program, script, *_ = (*words, "")
    if re.search("[$~`]", program) or program in _SHELL_WORDS:
        return None
    in_tree = "/" in program and not program.startswith("/")
    if not in_tree and on_this_machine and (absent := _absent(program)):
        return absent
    if not (in_tree or (INTERPRETER.fullmatch(program) and re.fullmatch(r"[\w.][\w./ -]*\.\w+", script))):
        return None
    path = posixpath.normpath(program if in_tree else script)
    if not (file := tree.file(path)):
        return f"the tree has no {path}. Bring it with `also` or a `files` brick", True
    if in_tree and file.mode != EXECUTABLE:
        return f"{path} is not executable. Run chmod +x on it", True
    if in_tree and re.match(rb"#![^\n]*\r\n", content(file)):
        return f"{path} has CRLF line ends. Save it with LF", True
    if in_tree and (first_line := re.match(r"#! *(?:\S*/env +(?:-S +)?)?(\S+)", text(file))):
        return _absent(first_line[1]) if on_this_machine else None
    return None


def _absent(program: str) -> tuple[str, bool] | None:
    return None if shutil.which(program) else (f"this machine has no program {program}. Install it", False)
