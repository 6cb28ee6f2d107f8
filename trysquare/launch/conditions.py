"""The conditions that the scheduler puts on each start. The budget, the largest, has its own file."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from trysquare.archive.records import RESULTS, Result
from trysquare.execution.executor import AttemptResult
from trysquare.spec.model import Run


class PaidCall(NamedTuple):
    """A run's agent, or the named judge on that run."""

    run: Run
    judge: str = ""


class StartCondition:
    """The scheduler calls these methods one at a time."""

    def reason_to_wait(self, call: PaidCall) -> str | None:
        """Say why the call may not start. It is asked again as calls end, and stands once none is left."""
        raise NotImplementedError

    def started(self, call: PaidCall) -> None:
        """Take in that an attempt of the call has started."""

    def ended(self, call: PaidCall, result: AttemptResult, again: bool) -> None:
        """Take in how an attempt ended, and whether the call will be made again."""


class FailureStreak(StartCondition):
    """Stops a launch whose calls all fail, as they do with a bad key."""

    FIRST_FEW = 3

    def __init__(self, cells: int, failed_before: Collection[Run]) -> None:
        # Once a run has worked, a few cells that always fail must not hold up the others.
        self._later = max(self.FIRST_FEW, 2 * cells)
        self._allowed = self.FIRST_FEW
        # A resume begins with the runs that failed, and has to get past them.
        self._excused = {PaidCall(run) for run in failed_before}
        self._streaks: Counter[str] = Counter()
        self._reasons: dict[str, str] = {}

    def reason_to_wait(self, call: PaidCall) -> str | None:
        return next(iter(self._reasons.values()), None)

    def ended(self, call: PaidCall, result: AttemptResult, again: bool) -> None:
        if result.ending in RESULTS:
            self._streaks[call.judge] = 0
            self._reasons.pop(call.judge, None)
            self._allowed = self._allowed if call.judge else self._later
        elif result.cause == "blocked":
            self._reasons["blocked"] = (
                f"An agent cannot reach its provider, so the launch stops: {result.detail}"
            )
        elif not (again or result.ending == "interrupted" or call in self._excused):
            self._streaks[call.judge] += 1
            if self._streaks[call.judge] >= (self.FIRST_FEW if call.judge else self._allowed):
                who = f"The judge {call.judge!r} fails run after run" if call.judge else "Run after run fails"
                self._reasons[call.judge] = (
                    f"{who}, so the launch stops. Mend this, then run again:\n"
                    f"  {result.ending}: {result.detail}"
                )


class EveryCellOverflows(StartCondition):
    """Stops a launch in which no cell's prompt fits the model, since its scores would say nothing."""

    def __init__(self, cells: Collection[str], archived: Iterable[Result]) -> None:
        self._unseen = set(cells)
        self._detail = ""
        self._some_fit = False
        for result in archived:
            self._see(result.run.cell, result)

    def reason_to_wait(self, call: PaidCall) -> str | None:
        if self._some_fit or self._unseen or not self._detail:
            return None
        return (
            "The first runs of every cell overflowed the model's context before any work, "
            "so the launch stops. Shorten the prompt or the rules, or give the model more context. "
            f"Then start again with `trysquare run --overwrite`.\n  {self._detail}"
        )

    def ended(self, call: PaidCall, result: AttemptResult, again: bool) -> None:
        if result.ending in RESULTS and not call.judge:
            self._see(call.run.cell, result)

    def _see(self, cell: str, result: Result | AttemptResult) -> None:
        self._unseen.discard(cell)
        if result.cause == "overflow" and not (result.changes or (result.usage and result.usage.output)):
            self._detail = result.detail or result.cause
        else:
            self._some_fit = True
