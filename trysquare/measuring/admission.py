"""Which run starts next, and whether it may."""

import threading
from collections.abc import Sequence
from typing import Protocol

from trysquare.archive.records import RESULTS, Ending
from trysquare.spec.model import Run


class Brake(Protocol):
    def objection(self, run: Run) -> str | None:
        """Why `run` should not start. Asked again as runs in flight end; with none left, it stands."""


class Admission:
    """At most `slots` runs at once, started in the order in which they were queued."""

    def __init__(self, slots: int, brakes: Sequence[Brake] = ()) -> None:
        self._slots = slots
        self._brakes = brakes
        self._queue: dict[str, None] = {}
        self._running: set[str] = set()
        self._changed = threading.Condition()
        self.closed = False
        self.objection: str | None = None

    def queue(self, run: Run) -> None:
        """From the scheduler's own thread: worker threads would race each other here."""
        with self._changed:
            self._queue.setdefault(run.id)

    def enter(self, run: Run) -> bool:
        """Wait for this run's turn. False when it will not come. Either way, call `leave` afterwards."""
        with self._changed:
            self._queue.setdefault(run.id)
            while not self.closed:
                if next(iter(self._queue)) == run.id and len(self._running) < self._slots:
                    objection = next(filter(None, (brake.objection(run) for brake in self._brakes)), None)
                    if not objection:
                        del self._queue[run.id]
                        self._running.add(run.id)
                        self._changed.notify_all()
                        return True
                    if not self._running:
                        self.objection = objection
                        self.close()
                        break
                self._changed.wait()
            return False

    def leave(self, run: Run) -> None:
        with self._changed:
            self._queue.pop(run.id, None)
            self._running.discard(run.id)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()


class Breaker:
    """Stops a launch whose runs all fail, as they do with a bad key or in an outage."""

    FIRST_FEW = 3

    def __init__(self, cells: int) -> None:
        # Once something has worked, a few cells that always fail must not hold up the others.
        self._later = max(self.FIRST_FEW, 2 * cells)
        self._allowed = self.FIRST_FEW
        self._streak = 0
        self._last = ""

    def note(self, ending: Ending, detail: str, *, failed_before: bool) -> None:
        """A run's last ending of this launch."""
        if ending in RESULTS:
            self._streak, self._allowed = 0, self._later
        elif ending != "interrupted":
            # A resume begins with the runs that failed, and has to get past them.
            self._streak += not failed_before
            self._last = f"{ending}: {detail}"

    def objection(self, run: Run) -> str | None:
        if self._streak < self._allowed:
            return None
        return f"Run after run fails, so the launch stops. Mend this, then run again:\n  {self._last}"
