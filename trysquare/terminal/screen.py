"""Drawing events: a line for each, with a progress bar below them on a terminal."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from trysquare.archive.records import RESULTS, Stop
from trysquare.launch import events
from trysquare.report.text import printable
from trysquare.wording import label, span

if TYPE_CHECKING:
    from rich.progress import Progress

_WAITING_FOR = {"rate_limit": "a rate limit", "usage_cap": "a usage cap", "outage": "an outage"}


class Screen:
    """It never raises, since the runs in flight matter more."""

    def __init__(self, progress: bool = True) -> None:
        self.on_closed: Callable[[], None] = lambda: None
        self.label_width = 0
        self._wants_bar = progress and sys.stdout.isatty()
        self._bar: Progress | None = None
        self._said: set[str] = set()
        self._lock = threading.RLock()

    def show(self, event: events.TimedEvent) -> None:
        match event:
            case events.Message(text, is_error):
                (self.complain if is_error else self.say)(text)
            case events.Progress(what, total):
                self._start_bar(what, total)
            case events.Advanced() if bar := self._bar:
                bar.advance(bar.task_ids[0])
            case events.RunEnded():
                self.say(_run_line(event, self.label_width))
                if event.ending == "setup_failed" and event.detail not in self._said:
                    self._said.add(event.detail)
                    self.say(event.detail)
            case events.ValidatorFailed(run, validator, error):
                self.say(f"!!  {label(run)}  validator {validator!r} failed: {error}")
            case events.Paused():
                self.say(f"--  {pause_line(event)}")
            case events.Resumed():
                self.say("--  The provider answers again, so the launch goes on.")
            case events.CellStopped(stop):
                self.say(f"--  stopped {stop_line(stop)}")

    def say(self, text: str) -> None:
        try:
            with self._lock:
                if self._bar:
                    self._bar.console.out(printable(text), highlight=False)
                else:
                    encoding = sys.stdout.encoding
                    print(printable(text).encode(encoding, "replace").decode(encoding), flush=True)
        except OSError:
            # Python would otherwise fail again as it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.on_closed()

    def complain(self, text: str) -> None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr, flush=True)

    def _start_bar(self, what: str, total: int) -> None:
        with self._lock, suppress(OSError):
            old, self._bar = self._bar, None
            if old:
                old.stop()
            if self._wants_bar and total:
                from rich import progress

                columns = (
                    progress.BarColumn(),
                    progress.MofNCompleteColumn(),
                    progress.TimeRemainingColumn(),
                )
                bar = progress.Progress("{task.description}", *columns, transient=True)
                bar.add_task(what, total=total)
                bar.start()
                self._bar = bar


def _run_line(event: events.RunEnded, width: int) -> str:
    fields = [
        "ok" if event.ending == "finished" else "!!",
        label(event.run).ljust(width),
        f"{event.duration:6.1f}s",
    ]
    if usage := event.usage:
        fields += [f"in {usage.prompt:>7,}", f"out {usage.output:>6,}"]
        fields += [f"turns {usage.turns}"] if usage.turns is not None else []
        fields += [f"retries {usage.retries}"]
    fields += [f"attempt {event.attempts}"] if event.attempts > 1 else []
    detail = " ".join(event.detail.split())[:300]
    if event.ending != "finished":
        fate = " (scored as it stands)" if event.ending in RESULTS else ""
        detail = f"{event.ending}{fate}: {detail}".rstrip(": ")
    return "  ".join(filter(None, [*fields, detail]))


def pause_line(event: events.Paused) -> str:
    until = datetime.fromtimestamp(event.until).astimezone()
    return (
        f"Paused for {_WAITING_FOR[event.cause]} until {until:%a %H:%M:%S %Z} "
        f"({span(event.until - event.at)}), "
        f"when one run will try again: {' '.join(event.detail.split())[:200]}"
    )


def stop_line(stop: Stop) -> str:
    why = {
        "established": "its gap is established",
        "futile": "more runs are unlikely to show what was asked",
        "within_margin": "it is shown to be within the margin",
    }[stop.why]
    return f"{stop.cell} at {stop.repetitions} repetitions: {why}"
