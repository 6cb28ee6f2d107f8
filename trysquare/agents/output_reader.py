"""Holds what reading any agent's output has in common: the transcript, the usage and the ending."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

import msgspec

from trysquare.agents.base import Output, Reading, json_lines
from trysquare.agents.logins import is_own_file
from trysquare.agents.model_names import same_model
from trysquare.agents.provider_errors import record_failure
from trysquare.archive.records import RESULTS, Ending, Event, Usage, total
from trysquare.processes.runner import tail

Json = dict[str, Any]

_LONGEST_TEXT = 50_000
_ROOM = 20_000_000
_MOST_EVENTS = 50_000


class OutputReader:
    """Builds a `Reading`. Each agent's subclass feeds it the events of that agent's output."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.reading = Reading("crashed")
        self.usage: Usage | None = None
        self.priced = True
        """This turns false once a request's price is missing or guessed, and the run then has no cost."""
        self.retries = 0
        self.calls: dict[str, Event] = {}
        self.zone: tzinfo | None = None
        """The agent words a time of day in this time zone, where its output tells."""
        self._fault: tuple[Ending, str] | None = None
        self._room = _ROOM

    def feed(self, path: Path, take: Callable[[Json], None]) -> None:
        for event in json_lines(path):
            # An extension may print JSON of its own.
            with suppress(LookupError, TypeError, AttributeError, ValueError):
                take(event)

    def files(self, pattern: str) -> list[Path]:
        home = self.output.home
        return sorted(path for path in home.glob(pattern) if is_own_file(path, home))

    def spend(self, usage: Usage) -> None:
        if usage.tokens:
            self.priced &= usage.cost is not None
            self.usage = total([self.usage, usage])

    def end(self, ending: Ending, detail: str = "") -> None:
        """Record how the run ends if nothing follows."""
        self.reading.ending, self.reading.detail = ending, detail[:1000]
        self.reading.cause = self.reading.retry_at = None

    def resume(self) -> None:
        """Forget how the run seemed to end, because the agent has gone on working."""
        self.end("crashed")
        self.reading.final = False

    def fail(self, message: str, clues: str = "", at: float | None = None) -> None:
        """Record a failed request. Without `at`, it is taken to have failed as the output ended."""
        record_failure(self.reading, message, at or self.output.stdout.stat().st_mtime, clues, self.zone)
        self.add(Event("error", message))

    def cut_short(self, reason: str = "") -> None:
        """Record a reply that ran out of room: in the context if `reason` says so, else in the output."""
        record_failure(self.reading, reason, 0)
        if self.reading.cause != "overflow":
            self.end("limit", "the model reached its output limit")

    def spoil(self, ending: Ending, detail: str) -> None:
        """Record that the run did not get its cell's set-up, which stands however the run goes on."""
        self._fault = self._fault or (ending, detail[:1000])

    def answered_by(self, model: str, asked: str) -> None:
        same = same_model(asked, model)
        if not (self.reading.model and (same or self._fault)):
            self.reading.model = model
        if not same:
            self.spoil("mismatch", f"asked for the model {asked}, but {model} answered")

    def thought_at(self, level: str, hint: str = "") -> None:
        self.reading.thinking = self.reading.thinking or level
        if level != (asked := self.output.inputs.thinking):
            self.spoil("mismatch", f"asked for thinking {asked}, but the model ran at {level}{hint}")

    def say(self, text: str, usage: Usage | None = None) -> None:
        if text:
            self.reading.transcript.response = text
        if text or usage:
            self.add(Event("assistant", text, usage=usage))

    def call(self, name: str, arguments: Json, writes: Iterable[str] = ()) -> Event:
        """Add a tool call to the transcript, and return it so that `settle` can add its result."""
        tree = self.output.inside.tree
        paths = (Path(os.path.normpath(tree / path)) for path in writes)
        written = [str(path.relative_to(tree)) for path in paths if path.is_relative_to(tree)]
        return self.add(Event("tool", name=name, arguments=self._clip(dict(arguments)), writes=written))

    def settle(self, call: Event, result: str, *, failed: bool) -> None:
        call.text, call.failed = self._clip(result), failed
        if failed:
            call.writes = []

    def add(self, event: Event) -> Event:
        event.text = self._clip(event.text)
        if len(events := self.reading.transcript.events) < _MOST_EVENTS:
            events.append(event)
        return event

    def _clip(self, value: Any) -> Any:
        """Shorten a value so that the transcript's memory stays bounded. The archived stream has it all."""
        if isinstance(value, dict):
            return {key: self._clip(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clip(item) for item in value[: 1000 if self._room > 0 else 1]]
        self._room -= 50
        if not isinstance(value, str):
            return value
        kept = value[: _LONGEST_TEXT if self._room > 0 else 200]
        self._room -= len(kept)
        return kept if kept == value else f"{kept}[... {len(value) - len(kept)} more characters]"

    def conclude(self) -> Reading:
        """Return the reading. A result stands only if the agent had finished, since it might have gone on."""
        reading, outcome = self.reading, self.output.outcome
        left_by_itself = outcome.how == "exited" and outcome.code in (0, 1)
        if reading.ending in RESULTS and not (reading.final or left_by_itself):
            self.resume()
        reading.final &= reading.ending != "crashed"
        if self._fault:
            self.end(*self._fault)
        if reading.ending == "crashed" and not reading.detail:
            said = tail(self.output.stderr, 600)
            reading.detail = f"{self.output.inputs.cli} {outcome} before it had finished. {said}".strip()
        usage = self.usage or Usage(turns=0)
        cost = usage.cost if self.priced else None
        reading.usage = msgspec.structs.replace(usage, retries=self.retries, cost=cost)
        return reading


def text_of(content: str | list[Json] | None) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if isinstance(part.get("text"), str))


def epoch(stamp: str | None) -> float | None:
    """Return an ISO 8601 time in seconds since the epoch."""
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0


def price(value: object) -> float | None:
    """Return a cost, or None for zero, which is what agents report for a model they have no price for."""
    return value if isinstance(value, int | float) and value > 0 else None
