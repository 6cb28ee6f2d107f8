"""Which paid call starts next, whether it may, and whether it is made again. Agents and judges share it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from trysquare.archive.records import RESULTS
from trysquare.execution.executor import AttemptResult
from trysquare.launch.backoff import Backoff
from trysquare.launch.conditions import PaidCall, StartCondition
from trysquare.launch.events import CallEnded, CallStarted, Events

_NOT_TRIED_AGAIN = {*RESULTS, "setup_failed", "interrupted"}
_LONGEST_SLEEP = 30
"""The clock is read again after this many seconds, in case the machine has slept meanwhile."""


class Clock:
    """The real time. Tests give a fake one."""

    def now(self) -> float:
        return time.time()

    def wait(self, changed: threading.Condition, seconds: float | None) -> None:
        changed.wait(seconds)


class Scheduler:
    """Lets at most `slots` calls run at once, in the order in which they were expected."""

    def __init__(self, slots: int, events: Events, clock: Clock | None = None) -> None:
        self.conditions: Sequence[StartCondition] = ()
        self.backoff = Backoff(events)
        self.stopped = False
        self.reasons: list[str] = []
        """Why it has stopped, for the user."""
        self._slots = slots
        self._events = events
        self._clock = clock or Clock()
        self._queue: list[PaidCall] = []
        self._running: set[PaidCall] = set()
        self._begun: set[PaidCall] = set()
        self._failures: Counter[PaidCall] = Counter()
        self._changed = threading.Condition()

    def expect(self, call: PaidCall) -> None:
        """Keep a place for a call whose thread is about to arrive. A judge goes before every new run."""
        with self._changed:
            if call not in self._queue:
                judges = sum(bool(other.judge) for other in self._queue)
                self._queue.insert(judges if call.judge else len(self._queue), call)

    def withdraw(self, call: PaidCall) -> None:
        """Give up a call's place, whether it is waiting or running."""
        with self._changed:
            if call in self._queue:
                self._queue.remove(call)
            self._running.discard(call)
            self._changed.notify_all()

    def run(
        self, call: PaidCall, pay: Callable[[], AttemptResult], attempts: int = 1
    ) -> AttemptResult | None:
        """Call `pay` in this call's turn, and again while it may be. Return its last result, if it had one.

        A call that has had its turn in this launch gets no other.
        """
        if call in self._begun:
            return None
        result = None
        self.expect(call)
        try:
            while self._wait_for_turn(call):
                self._events.emit(CallStarted(call.run, call.judge))
                result = pay()
                self._events.emit(CallEnded(call.run, call.judge, result.usage))
                if not self._end_turn(call, result, attempts):
                    break
        except Exception:
            self.stop()
            raise
        finally:
            self.withdraw(call)
        return result

    def stop(self, reason: str | None = None) -> None:
        """Start nothing more. Calls in flight are paid for, so they go on to their end."""
        with self._changed:
            self.stopped = True
            self.reasons += [reason] if reason and reason not in self.reasons else []
            self._changed.notify_all()

    def _wait_for_turn(self, call: PaidCall) -> bool:
        with self._changed:
            while not self.stopped:
                now = self._clock.now()
                if (pause := self.backoff.until - now) > 0:
                    self._clock.wait(self._changed, min(pause, _LONGEST_SLEEP))
                elif len(self._running) < self._slots and self._next() == call:
                    self._queue.remove(call)
                    self._running.add(call)
                    self._begun.add(call)
                    for condition in (self.backoff, *self.conditions):
                        condition.started(call)
                    self._changed.notify_all()
                    return True
                elif not self.stopped:
                    self._clock.wait(self._changed, None)
            return False

    def _next(self) -> PaidCall | None:
        """Return the call that may start now. If none may and none is running, the first reason stands."""
        reasons, new_run_waits = [], False
        for call in self._queue:
            is_new_run = not (call.judge or call in self._begun)
            if not (is_new_run and new_run_waits):
                found = (condition.reason_to_wait(call) for condition in (self.backoff, *self.conditions))
                if not (reason := next(filter(None, found), None)):
                    return call
                reasons.append(reason)
                new_run_waits |= is_new_run
        if not self._running:
            self.stop(reasons[0])
        return None

    def _end_turn(self, call: PaidCall, result: AttemptResult, attempts: int) -> bool:
        """Free the slot, and return whether the call is queued again."""
        with self._changed:
            self._running.remove(call)
            if turned_away := self.backoff.note(call, result, self._clock.now()):
                again = self.backoff.may_try_again(call)
            else:
                self._failures[call] += 1
                hopeless = result.ending in _NOT_TRIED_AGAIN or result.cause == "blocked"
                again = not hopeless and self._failures[call] < attempts
            for condition in self.conditions:
                condition.ended(call, result, again)
            # Another run makes the next try, in case the fault lies with this one alone.
            if again:
                self._queue.insert(len(self._queue) if turned_away else 0, call)
            self._changed.notify_all()
            return again
