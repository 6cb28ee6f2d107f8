"""Drawing events: a line for each, and on a terminal a live view below the lines."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from trysquare.archive.records import RESULTS, Stop
from trysquare.launch import events
from trysquare.report.text import printable
from trysquare.terminal.event_lines import pause_line, run_line
from trysquare.wording import label

if TYPE_CHECKING:
    from trysquare.terminal.live import Live

_WIDEST_LABEL = 50


class Screen:
    """It never raises, since the runs in flight matter more."""

    def __init__(self, progress: bool = True) -> None:
        self.on_closed: Callable[[], None] = lambda: None
        self._wants_view = progress and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._live: Live | None = None
        self._label_width = 0
        self._unscored: dict[str, events.RunEnded] = {}
        """The line of a measured run waits here until it can say whether the run passed."""
        self._said: set[str] = set()
        self._lock = threading.RLock()

    def show(self, event: events.TimedEvent, *, is_news: bool = True) -> None:
        """An event that is no news prints no line, and only brings the live view up to date."""
        with self._lock:
            if self._wants_view and not self._live and isinstance(event, events.Planned | events.Progress):
                from trysquare.terminal.live import Live

                self._live = Live(self._lock)
            if self._live:
                self._live.take(event)
            is_error = isinstance(event, events.Message) and event.is_error
            for line in self._lines(event):
                if is_news:
                    (self.complain if is_error else self.say)(line)

    def _lines(self, event: events.TimedEvent) -> list[str]:
        match event:
            case events.Message(text):
                return [text]
            case events.Planned():
                self._label_width = min(_WIDEST_LABEL, event.label_width)
            case events.RunEnded(run, ending) if ending in RESULTS:
                self._unscored[run.id] = event
            case events.RunEnded(_, ending, detail):
                is_new = ending == "setup_failed" and detail not in self._said
                self._said.add(detail)
                return [run_line(event, None, self._label_width), *[detail] * is_new]
            case events.RunScored(run) if run.id in self._unscored:
                return [run_line(self._unscored.pop(run.id), event, self._label_width)]
            case events.LaunchEnded():
                left, self._unscored = self._unscored.values(), {}
                return [
                    run_line(e, events.RunScored(e.run, None, events.NOT_SCORED), self._label_width)
                    for e in left
                ]
            case events.ValidatorFailed(run, validator, error):
                return [f"!!  {label(run)}  validator {validator!r} failed: {error}"]
            case events.Paused():
                return [f"--  {pause_line(event)}"]
            case events.Resumed():
                return ["--  The provider answers again, so the launch goes on."]
            case events.CellStopped(stop):
                return [f"--  stopped {stop_line(stop)}"]
        return []

    def say(self, text: str) -> None:
        try:
            with self._lock:
                shown, encoding = f"{printable(text)}\n", sys.stdout.encoding
                shown = self._live.under(shown) if self._live else shown
                print(shown.encode(encoding, "replace").decode(encoding), end="", flush=True)
        except OSError:
            # Python would otherwise fail again as it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.on_closed()

    def complain(self, text: str) -> None:
        with self._lock, suppress(OSError):
            if self._live:
                self._live.erase()
            print(printable(text), file=sys.stderr, flush=True)


def stop_line(stop: Stop) -> str:
    why = {
        "established": "it is shown to differ from the reference",
        "futile": "more runs are unlikely to show what was asked",
        "within_margin": "it is shown to be within the margin",
    }[stop.why]
    return f"{stop.cell}: {why}"
