"""The terminal during a launch."""

import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# An agent's words must not be able to move the cursor or retitle the window.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


class Screen:
    """Lines, with a progress bar below them on a terminal. Never raises: runs in flight matter more."""

    def __init__(self, progress: bool = True) -> None:
        self.on_closed: Callable[[], None] = lambda: None
        self._wants_bar = progress and sys.stdout.isatty()
        self._bar: Progress | None = None
        self._lock = threading.RLock()

    def say(self, text: str) -> None:
        with self._lock:
            try:
                if self._bar:
                    self._bar.console.out(plain(text), highlight=False)
                else:
                    encoding = sys.stdout.encoding
                    print(plain(text).encode(encoding, "replace").decode(encoding), flush=True)
            except OSError:
                # Or Python would fail again as it flushes on the way out.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                self.on_closed()

    def complain(self, text: str) -> None:
        with suppress(OSError):
            print(plain(text), file=sys.stderr, flush=True)

    def start_bar(self, what: str, total: int) -> None:
        if self._wants_bar and total:
            from rich import progress

            columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            self._bar = progress.Progress("{task.description}", *columns, transient=True)
            self._bar.add_task(what, total=total)
            self._bar.start()

    def advance(self) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])

    def stop_bar(self) -> None:
        bar, self._bar = self._bar, None
        if bar:
            with suppress(OSError):
                bar.stop()
