"""What a scripted model receives and replies, whatever the wire format."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from trysquare.archive.records import Usage

Json = dict[str, Any]

BILL = Usage(input=700, cache_read=300, output=40, turns=1)
"""What every reply costs."""
REASONING = 15
"""The part of its output that is reasoning."""
TOOL_SEARCH = "tool_search"
"""The Responses format's own tool for finding the tools that a request leaves out."""


class Received(Struct, frozen=True):
    model: str
    thinking: str
    """As the request words it: an effort, a budget of tokens, or nothing."""
    system: str
    messages: list[str]
    """The text of each part of the conversation that is not the model's own or a tool's."""
    tools: dict[str, Json]
    """Declarations by name."""
    results: list[str]
    """What its tool calls have returned so far."""
    body: Json
    key: str = ""

    @property
    def text(self) -> str:
        """Every string of the request."""
        return "\n".join(strings(self.body))


class ScriptedCall(Struct, frozen=True):
    name: str
    arguments: Json | str
    """Text for a tool that takes no JSON."""


class Reply(Struct, frozen=True):
    text: str = ""
    call: ScriptedCall | None = None
    status: int = 200
    error: Json | None = None
    """The provider's error. It is the body of a failed request, or with status 200 it ends the stream."""
    headers: dict[str, str] = {}
    fault: Literal["cut", "hang", "limit", "overflow", "refusal"] | None = None
    """`cut` drops the connection midway, and `hang` never answers. The others say why the model stops."""
    model: str | None = None
    """Who claims to answer, if not the model that was asked."""


Script = Callable[[Received], Reply]


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def texts(content: str | list[Json] | None) -> list[str]:
    """A message's content is a string or a list of parts, in all three formats."""
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or () if "text" in part]
