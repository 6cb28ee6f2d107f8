"""Defines what a scripted model receives and replies, whatever the protocol."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from trysquare.archive.records import Usage

Json = dict[str, Any]

BILL = Usage(input=700, cache_read=300, output=40, turns=1)
"""Every reply costs this much."""
REASONING = 15
"""This many of a reply's output tokens are reasoning."""
TOOL_SEARCH = "tool_search"
"""The Responses protocol has this tool for finding the tools that a request leaves out."""


class Received(Struct, frozen=True):
    model: str
    thinking: str
    """The request words its thinking level as an effort, as a budget of tokens, or not at all."""
    system: str
    messages: list[str]
    """This holds each text of the conversation that is not the model's own or a tool's."""
    tools: dict[str, Json]
    """This holds the declaration of each tool, by name."""
    results: list[str]
    """This holds what the model's tool calls have returned so far."""
    body: Json
    key: str = ""

    @property
    def text(self) -> str:
        """Return every string of the request, one to a line."""
        return "\n".join(strings(self.body))


class ScriptedCall(Struct, frozen=True):
    name: str
    arguments: Json | str
    """The arguments are text for a tool that takes no JSON."""


class Reply(Struct, frozen=True):
    text: str = ""
    call: ScriptedCall | None = None
    status: int = 200
    error: Json | None = None
    """This error is the body of a failed request. With status 200, it ends the stream instead."""
    headers: dict[str, str] = {}
    fault: Literal["cut", "hang", "limit", "overflow", "refusal"] | None = None
    """`cut` drops the connection midway, and `hang` never answers. The others say why the model stops."""
    model: str | None = None
    """The reply claims to come from this model, instead of the one that was asked."""


Script = Callable[[Received], Reply]


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def texts(content: str | list[Json] | None) -> list[str]:
    """Return the texts of a message's content, which is a string or a list of parts in every protocol."""
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or () if "text" in part]
