"""Pausing a launch while its provider turns calls away, and trying again with a single call."""

from collections import Counter

from trysquare.archive.records import MENDED_BY_WAITING
from trysquare.execution.executor import AttemptResult
from trysquare.launch.conditions import PaidCall, StartCondition
from trysquare.launch.events import Events, Paused, Resumed

FIRST_PAUSE, LONGEST_PAUSE = 2, 600
PATIENCE = 6 * 3600
"""How many seconds a launch goes on trying when the provider names no time."""
MOST_STRIKES = 5
"""How often one call may be turned away after using tokens, or while other calls get through."""


class Backoff(StartCondition):
    def __init__(self, events: Events) -> None:
        self.until = 0.0
        """No call starts before this time."""
        self.one_at_a_time = False
        """Whether one call must get through before others start."""
        self._events = events
        self._trying: PaidCall | None = None
        self._pause: float = FIRST_PAUSE
        self._give_up_at: float | None = None
        self._given_up: str | None = None
        self._strikes: Counter[PaidCall] = Counter()

    def reason_to_wait(self, call: PaidCall) -> str | None:
        return self._given_up or (self._trying and "One call is trying whether the provider answers again.")

    def started(self, call: PaidCall) -> None:
        if self.one_at_a_time:
            self._trying = call

    def note(self, call: PaidCall, result: AttemptResult, now: float) -> bool:
        """Take in how a call ended, and return whether it was turned away for a cause that waiting mends."""
        if was_the_try := call == self._trying:
            self._trying = None
        if result.ending != "provider_error" or result.cause not in MENDED_BY_WAITING:
            if was_the_try and result.ending != "interrupted":
                self.one_at_a_time, self._pause, self._give_up_at = False, FIRST_PAUSE, None
                self._events.emit(Resumed())
            return False
        is_the_first = not self.one_at_a_time
        self._strikes[call] += is_the_first or bool(result.usage and result.usage.tokens)
        self.one_at_a_time, until = True, max(self.until, result.retry_at or 0)
        # The other calls that were in flight tell nothing new, unless they name a later time.
        if is_the_first or was_the_try:
            until, self._pause = max(until, now + self._pause), min(2 * self._pause, LONGEST_PAUSE)
        if not self._give_up_at or (result.retry_at or 0) > now + LONGEST_PAUSE:
            self._give_up_at = until + PATIENCE
        if now >= self._give_up_at:
            self._given_up = (
                f"The provider has turned every call away for {PATIENCE // 3600} hours, so the launch stops. "
                f"Run again once it answers:\n  {result.detail}"
            )
        elif until > max(self.until, now) and result.cause:
            self.until = until
            self._events.emit(Paused(until, result.cause, result.detail))
        return True

    def may_try_again(self, call: PaidCall) -> bool:
        return self._strikes[call] < MOST_STRIKES
