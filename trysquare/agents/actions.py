"""Says what an agent did in a run, in terms that are the same for every agent."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from trysquare.agents.tool_names import Tool, Tools
from trysquare.archive.records import Event, Given, Transcript
from trysquare.sandbox.base import INSIDE
from trysquare.spec.bricks import SKILL_FILE

_PRINTERS = {"cat", "head", "tail", "sed", "nl", "less", "more", "bat", "awk"}
_SHELL_WRAPPER = re.compile(r"\S*/(?:ba|z|da)?sh -l?c ")
_HERE_DOCUMENT = re.compile(r"""<<-?\s*["']?(\w+)["']?(.*)\n(?s:.*?)^\s*\1$""", re.MULTILINE)


class Actions:
    """Holds the main agent's calls. A subagent's own are left out, since most agents do not show them."""

    def __init__(self, transcript: Transcript, tools: Tools, given: Given | None = None) -> None:
        self._offers = given.offers if given else ()
        self._transcript = transcript
        self._tools = tools
        self._calls = [event for event in transcript.events if event.kind == "tool" and not event.by_subagent]

    @cached_property
    def commands(self) -> list[str]:
        """Return the shell commands as the model wrote them, whether or not they succeeded."""
        return [_unwrapped(command) for _, command in self._uses(self._tools.shell)]

    @cached_property
    def reads(self) -> list[str]:
        """Return the files that were read by a tool or printed in the shell, relative to the tree."""
        paths = [path for call, path in self._uses(self._tools.read) if not call.failed]
        for call, command in self._uses(self._tools.shell):
            printed = _printed(_unwrapped(command))
            paths += [path for word, path in printed if f"{word}: No such file" not in call.text]
        return [posixpath.normpath(INSIDE.tree / path).removeprefix(f"{INSIDE.tree}/") for path in paths]

    @cached_property
    def skills(self) -> set[str]:
        loaded = {name.removeprefix("/") for call, name in self._uses(self._tools.skill) if not call.failed}
        read = {path.split("/")[-2] for path in self.reads if path.endswith(f"/{SKILL_FILE}")}
        # A plugin's skill is called PLUGIN:SKILL.
        called = {*self._transcript.skills_expanded, *loaded, *read}
        called |= {name.rpartition(":")[2] for name in called}
        both_names = ({offer.name, offer.alias} for offer in self._offers if offer.alias)
        return called.union(*(names for names in both_names if names & called))

    @cached_property
    def subagents(self) -> set[str]:
        return {name for call, name in self._uses(self._tools.subagent) if not call.failed}

    @cached_property
    def tools(self) -> set[str]:
        """Return the tools that were called, by their own names and by those that every agent shares."""
        own = {call.name for call in self._calls}
        shared = {
            "bash": self.commands,
            "read": self.reads,
            "edit": own.intersection(self._tools.editing),
            "skill": self.skills,
            "subagent": self.subagents,
        }
        return {*map(tool_name, own), *(name for name, used in shared.items() if used)}

    def used(self, kind: str, name: str) -> bool:
        """Say whether the skill, the subagent or the MCP server of this name was used."""
        if kind == "MCP server":
            prefix = self._tools.server_prefix.format(re.sub(r"\W", "_", name))
            return any(re.sub(r"\W", "_", call.name).startswith(prefix) for call in self._calls)
        return name in (self.skills if kind == "skill" else self.subagents)

    def _uses(self, tool: Tool | None) -> Iterator[tuple[Event, str]]:
        for call in self._calls:
            if tool and call.name == tool.name:
                # pi's tool for subagents also takes a list of calls.
                listed = (
                    item for value in call.arguments.values() if isinstance(value, list) for item in value
                )
                for arguments in (call.arguments, *listed):
                    if isinstance(arguments, dict) and isinstance(value := arguments.get(tool.argument), str):
                        yield call, value


def tool_name(name: str) -> str:
    """Return one spelling for all of `mcp__docs__look-up`, `docs_look-up` and `Docs.look_up`."""
    return re.sub(r"[-_.]+", "_", name.lower().removeprefix("mcp__"))


def simple_commands(line: str) -> list[list[str]]:
    """Split a shell line into the words of each command. What does not parse is left out."""
    lexer = shlex.shlex(_HERE_DOCUMENT.sub(r"\2", line), posix=True, punctuation_chars="();|&<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    with suppress(ValueError):
        for word in lexer:
            if re.fullmatch(r"[<>&]*>[&|]?", word):
                lexer.get_token()
            elif re.fullmatch(r"[();|&\n]+", word):
                commands.append([])
            elif word != "<" and (commands[-1] or not re.match(r"\w+=", word)):
                commands[-1].append(word)
    return list(filter(None, commands))


def _unwrapped(command: str) -> str:
    """Return a command without the call of a shell that Codex puts around it."""
    with suppress(ValueError):
        if _SHELL_WRAPPER.match(command):
            _, _, command = shlex.split(command)
    return command


def _printed(line: str) -> Iterator[tuple[str, str]]:
    """Yield each word of a shell line that names a file to print, with the path that it stands for."""
    folder = ""
    for program, *words in simple_commands(line):
        operands = [word for word in words if not (word.startswith("-") or word.isdigit())]
        if program == "cd":
            folder = posixpath.join(folder, *operands[:1])
        elif program in _PRINTERS and not any(re.match("-i|--in-place", word) for word in words):
            # The first operand of these two is their script.
            for word in operands[program in ("sed", "awk") :]:
                yield word, posixpath.join(folder, word)
