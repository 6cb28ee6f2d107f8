"""What happens in a launch, as timed events. They are its only way to the screen, and `status` reads them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from trysquare.archive.records import Cause, Ending, Stop, Usage
from trysquare.spec.model import Run


class TimedEvent(Struct, kw_only=True, tag_field="event", tag=True):
    at: float = field(default_factory=time.time)
    """Seconds since the epoch."""


class Message(TimedEvent):
    text: str
    is_error: bool = False


class Progress(TimedEvent):
    """A piece of work with `total` parts has begun. A total of 0 says that it is over."""

    what: str = ""
    total: int = 0


class Advanced(TimedEvent):
    """One part of that work is done."""


class CallStarted(TimedEvent):
    run: Run
    judge: str = ""


class CallEnded(TimedEvent):
    run: Run
    judge: str = ""


class RunEnded(TimedEvent):
    """A run has had its last attempt of this launch."""

    run: Run
    ending: Ending
    detail: str
    usage: Usage | None
    duration: float
    attempts: int


class ValidatorFailed(TimedEvent):
    run: Run
    validator: str
    error: str


class Paused(TimedEvent):
    until: float
    cause: Cause
    detail: str


class Resumed(TimedEvent):
    pass


class CellStopped(TimedEvent):
    stop: Stop


Recorded = CallStarted | CallEnded | RunEnded | ValidatorFailed | Paused | Resumed | CellStopped
"""The events that go into the archive. The others repeat what it holds, and may name local paths."""


class Events:
    """Takes events from any thread. It never raises, since the runs in flight matter more."""

    def __init__(self, listener: Callable[[TimedEvent], None]) -> None:
        self._listener = listener
        self._file: Path | None = None
        self._lock = threading.Lock()

    def record_in(self, file: Path) -> None:
        """Write the events from now on to this file too, in place of an earlier launch's."""
        file.write_bytes(b"")
        self._file = file

    def emit(self, event: TimedEvent) -> None:
        if self._file and isinstance(event, Recorded):
            with self._lock, suppress(OSError), self._file.open("ab") as file:
                file.write(msgspec.json.encode(event) + b"\n")
        self._listener(event)

    def say(self, text: str) -> None:
        self.emit(Message(text))


def read_events(file: Path) -> list[Recorded]:
    """Return the events of the last launch that paid, but for a line that is still being written."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.Decoder(Recorded).decode_lines(file.read_bytes().rpartition(b"\n")[0])
    return []
