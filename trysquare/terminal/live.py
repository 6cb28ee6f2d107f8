"""Keeps a view at the foot of a terminal, below the lines that scroll. The cursor is never hidden."""

import os
import sys
import threading
import time
from contextlib import suppress

from trysquare.launch import events
from trysquare.terminal.board import Board
from trysquare.terminal.board_lines import board_lines, clipped, time_left

_REDRAWS_EVERY = 0.25
_BAR = 20


class Live:
    def __init__(self, lock: threading.RLock) -> None:
        """The caller holds `lock` for each call."""
        self._board: Board | None = None
        self._work = events.Progress()
        self._done = 0
        self._drawn: list[str] = []
        threading.Thread(target=self._redraw, args=[lock], daemon=True).start()

    def take(self, event: events.TimedEvent) -> None:
        match event:
            case events.Planned() if not self._board:
                self._board = Board(event)
                _write(self.under(""))
            case events.Planned() if self._board:
                self._board.take(event)
                _write(self.under(""))
            case events.Progress():
                self._work, self._done = event, 0
                _write(self.under(""))
            case events.Advanced():
                self._done += 1
            case events.LaunchEnded():
                self._board = None
                self.erase()
            case _ if self._board:
                self._board.take(event)

    def under(self, text: str) -> str:
        """Return what takes the view away, prints the text, and draws the view again below it."""
        erasing, self._drawn = self._erasing(), self._lines()
        view = "".join(f"{line}\n" for line in self._drawn)
        # Wrapping is off within the view, in case the terminal finds a character wider than we do.
        return erasing + text + (f"\x1b[?7l{view}\x1b[?7h" if view else "")

    def erase(self) -> None:
        _write(self._erasing())
        self._drawn = []

    def _erasing(self) -> str:
        # Line by line, since tmux saves the screen to its history when all is erased from its top.
        return "\r\x1b[K" + "\x1b[A\x1b[K" * len(self._drawn) if self._drawn else ""

    def _lines(self) -> list[str]:
        columns = rows = 0
        with suppress(OSError, ValueError):
            columns, rows = os.get_terminal_size(sys.stdout.fileno())
        columns, rows, now, work = (columns or 80) - 1, rows or 24, time.time(), self._work
        if self._board:
            return board_lines(self._board, now, columns, max(min(rows - 1, 8), rows * 3 // 4))
        if not work.total:
            return []
        bar = ("#" * (_BAR * self._done // work.total)).ljust(_BAR, "-")
        left = time_left((now - work.at) * (work.total - self._done) / self._done) if self._done else ""
        return [clipped(f"{work.what} {self._done}/{work.total}  {bar}  {left}", columns)]

    def _redraw(self, lock: threading.RLock) -> None:
        while True:
            time.sleep(_REDRAWS_EVERY)
            with lock:
                if self._lines() != self._drawn:
                    _write(self.under(""))


def _write(text: str) -> None:
    with suppress(OSError):
        sys.stdout.write(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
        sys.stdout.flush()
