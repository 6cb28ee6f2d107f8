"""What happens in a launch, as timed events. They are its only way to the screen, and `status` reads them."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct, field

from trysquare.archive.records import Cause, Ending, Stop, Usage
from trysquare.spec.model import Run

NOT_SCORED = "not scored"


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


class Spend(Struct):
    tokens: int = 0
    cost: float | None = 0
    """This is None once a call has used tokens at no known price."""

    def add(self, usage: "Usage | Spend | None") -> None:
        if usage and (usage.tokens or usage.cost):
            self.tokens += usage.tokens
            self.cost = self.cost + usage.cost if usage.cost and self.cost is not None else None


class Tally(Struct):
    """How far a cell is. Its spend is that of its agents, failed attempts included."""

    runs: int = 0
    measured: int = 0
    passed: int = 0
    failed: int = 0
    spend: Spend = field(default_factory=Spend)


class Planned(TimedEvent):
    """Where the matrix stands as a launch begins to pay, and again after each look."""

    cells: dict[str, Tally]
    judges: Spend
    to_measure: int
    may_stop_early: bool
    concurrency: int
    usual_seconds: float | None
    """The agents of the archived runs took this long on average."""
    label_width: int


class LaunchEnded(TimedEvent):
    pass


class CallStarted(TimedEvent):
    run: Run
    judge: str = ""


class CallEnded(TimedEvent):
    run: Run
    judge: str = ""
    usage: Usage | None = None


class RunEnded(TimedEvent):
    """A run has had its last attempt of this launch."""

    run: Run
    ending: Ending
    detail: str
    usage: Usage | None
    duration: float
    attempts: int


class ScoringStarted(TimedEvent):
    run: Run


class RunScored(TimedEvent):
    """This launch has nothing more to ask about a measured run."""

    run: Run
    passed: bool | None = None
    detail: str = ""
    """This says what the run failed, or why it neither passed nor failed."""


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


Recorded = (
    Planned
    | CallStarted
    | CallEnded
    | RunEnded
    | ScoringStarted
    | RunScored
    | ValidatorFailed
    | Paused
    | Resumed
    | CellStopped
    | LaunchEnded
)
"""The events that go into the archive. The others repeat what it holds, and may name local paths."""


class Events:
    """Takes events from any thread. It never raises, since the runs in flight matter more."""

    def __init__(self, listener: Callable[[TimedEvent], None]) -> None:
        self._listener = listener
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def record_in(self, file: Path) -> None:
        """Write the events to this file too, in place of an earlier launch's. It is locked until the end."""
        file.unlink(missing_ok=True)
        self._file = file.open("ab", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)

    @property
    def is_recording(self) -> bool:
        return self._file is not None

    def emit(self, event: TimedEvent) -> None:
        with self._lock:
            if self._file and isinstance(event, Recorded):
                with suppress(OSError):
                    self._file.write(msgspec.json.encode(event) + b"\n")
                if isinstance(event, LaunchEnded):
                    with suppress(OSError), self._file:
                        self._file = None
        self._listener(event)

    def say(self, text: str) -> None:
        self.emit(Message(text))


def follow_events(file: Path) -> Iterator[list[Recorded]]:
    """Yield, each time, the events that a running launch has added. One that has ended or died gives none."""
    with suppress(FileNotFoundError, msgspec.DecodeError), file.open("rb", buffering=0) as source:
        goes_on, rest = _is_locked(source), b""
        while goes_on:
            goes_on = _is_locked(source)
            whole, _, rest = (rest + source.read()).rpartition(b"\n")
            yield msgspec.json.Decoder(Recorded).decode_lines(whole)


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False
