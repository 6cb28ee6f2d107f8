"""Defines what every agent offers: how to launch it, and how to read what it left."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import Struct

from trysquare.agents.layouts import Layout
from trysquare.agents.logins import Login
from trysquare.agents.tool_names import Tools
from trysquare.archive.records import Cause, Ending, Transcript, Usage
from trysquare.processes.runner import Outcome
from trysquare.sandbox.base import Place
from trysquare.spec.model import Contents, Inputs

LONGEST_LINE = 8_000_000


class Request(Struct, frozen=True):
    inputs: Inputs
    contents: Contents
    place: Place
    """The tree already holds its rules and given files, and the home is empty."""
    inside: Place
    """These are the tree and the home as the agent will see them."""
    pinned: dict[str, Path] = {}
    """This gives the installed checkout of each pinned extension, by `repo@tag`."""
    answer: tuple[str, ...] = ()
    """A judge gives these metrics in a structured answer, and gets no other tool."""
    endpoint: str | None = None
    """A rehearsal calls this scripted model instead of the provider, with no credential of the user's."""


class Invocation(Struct, frozen=True):
    """Holds the command that starts an agent, which then gets its prompt on stdin."""

    argv: list[str]
    env: dict[str, str] = {}
    reads: list[Path] = []
    """The sandbox must show these paths of this machine."""
    secrets: dict[str, str] = {}
    """The agent can reach these credentials, given by label. Their values are masked in the archive."""
    hosts: list[str] = []
    """The agent needs these hosts, written as in the key `network`."""
    login: Login | None = None
    """The agent is to be lent a copy of this."""


class Output(Struct, frozen=True):
    """Holds what an attempt left, however it ended. It must be readable from these files alone."""

    inputs: Inputs
    outcome: Outcome
    stdout: Path
    stderr: Path
    home: Path
    inside: Place


class Reading(Struct):
    ending: Ending
    """The output alone gives this ending, `crashed` when it just stops. The harness accounts for timeouts,
    the stream limit, interruptions and runs without tokens."""
    detail: str = ""
    usage: Usage | None = None
    transcript: Transcript = msgspec.field(default_factory=Transcript)
    model: str | None = None
    """This model answered, where the agent tells."""
    thinking: str | None = None
    sessions: list[Path] = []
    """The agent's own session files are archived with the run."""
    answer: dict[str, Any] | None = None
    """A judge answers with `{"metrics": {...}, "reasons": {...}}`."""
    cause: Cause | None = None
    retry_at: float | None = None
    """The provider says that a rate limit or a usage cap ends at this time, in seconds since the epoch."""
    final: bool = False
    """This is true when the output holds the agent's last word, so that nothing but its exit was left."""


class Preferences(NamedTuple):
    """Says what the user's own settings choose, or else the agent's default where it has a fixed one."""

    provider: str | None
    model: str | None
    thinking: str


class Agent(Protocol):
    program: str | None
    """The program has this name on PATH, and answers `--version`."""
    layout: Layout
    """The agent loads these files of a tree."""
    tools: Tools
    """The agent's transcripts have these names for what every agent does."""

    def check(self, inputs: Inputs, contents: Contents, *, judge: bool = False) -> None:
        """Refuse whatever this agent would ignore or alter. Writes nothing and launches nothing."""

    def preferences(self) -> Preferences: ...

    def prepare(self, request: Request) -> Invocation: ...

    def read(self, output: Output) -> Reading: ...


def json_lines(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects of a stream, in bounded memory. Any other line is passed over."""
    if not path.exists():
        return
    with path.open("rb") as file:
        rest, overlong = b"", False
        while True:
            block = file.read(1 << 20)
            if overlong:
                _, newline, block_end = block.partition(b"\n")
                if block and not newline:
                    continue
                rest, overlong, data = b"", False, block_end
            else:
                data = rest + block
            whole, _, rest = data.rpartition(b"\n") if block else (data, b"", b"")
            overlong = len(rest) > LONGEST_LINE
            # Searching first keeps a gigabyte of chatter from being split into lines.
            for line in whole.split(b"\n") if b"{" in whole else ():
                if (
                    line.lstrip().startswith(b"{")
                    and (found := json_object(line.decode(errors="replace"))) is not None
                ):
                    yield found
            if not block:
                return


def json_object(text: str) -> dict[str, Any] | None:
    """Return the JSON object that a line holds, or None if it holds anything else."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    # NaN, or half a surrogate pair from a cut string, must not make an earlier line pass for the last.
    with suppress(ValueError, TypeError, RecursionError):
        whole = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return dict(json.loads(whole))
    return None
