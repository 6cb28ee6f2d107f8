"""What a launch's events add up to: each cell's tally, what is running, a pause and the time left."""

from collections import Counter
from typing import NamedTuple

from trysquare.archive.records import RESULTS
from trysquare.launch import events
from trysquare.spec.model import Run

WAITING = "to be scored"


class Activity(NamedTuple):
    phase: str
    since: float


class Board:
    def __init__(self, plan: events.Planned) -> None:
        self.plan = plan
        self.began = plan.at
        self.ended = 0
        """This many runs have had their last attempt in this launch."""
        self.total = plan.to_measure
        self.without_result: set[Run] = set()
        self.running: dict[Run, Activity] = {}
        self.pause: events.Paused | None = None
        self._attempts: Counter[Run] = Counter()
        self._calls: dict[tuple[Run, str], float] = {}
        self._slot_seconds: dict[Run, float] = {}
        """A run in flight has had its agents and judges for this long, in calls that have ended."""
        self._ended_slot_seconds = 0.0
        self._measured_at: dict[Run, float] = {}
        self._scoring_seconds = 0.0

    def take(self, event: events.TimedEvent) -> None:
        cells = self.plan.cells
        match event:
            case events.Planned():
                self.plan, self.total = event, self.ended + event.to_measure
            case events.CallStarted(run, judge):
                self._attempts[run] += not judge
                again = f", attempt {self._attempts[run]}" if self._attempts[run] > 1 else ""
                self.running[run] = Activity("judge" if judge else f"agent{again}", event.at)
                self._calls[run, judge] = event.at
            case events.CallEnded(run, judge, usage):
                (self.plan.judges if judge else cells[run.cell].spend).add(usage)
                seconds = event.at - self._calls.pop((run, judge), event.at)
                if judge:
                    self._ended_slot_seconds += seconds
                    self.running[run] = Activity("scoring", event.at)
                else:
                    self._slot_seconds[run] = self._slot_seconds.get(run, 0) + seconds
                    self.running.pop(run, None)
            case events.RunEnded(run, ending):
                self.ended += 1
                self._ended_slot_seconds += self._slot_seconds.pop(run, 0)
                if ending in RESULTS:
                    cells[run.cell].measured += 1
                    self.running[run], self._measured_at[run] = Activity(WAITING, event.at), event.at
                else:
                    self.without_result.add(run)
            case events.ScoringStarted(run) if self.running.get(run, [WAITING])[0] == WAITING:
                self.running[run] = Activity("scoring", event.at)
            case events.RunScored(run, passed):
                self.running.pop(run, None)
                self._scoring_seconds = event.at - self._measured_at.pop(run, event.at)
                if tally := cells.get(run.cell):
                    tally.passed += passed is True
                    tally.failed += passed is False
            case events.Paused():
                self.pause = event
            case events.Resumed():
                self.pause = None

    def seconds_left(self, now: float) -> float | None:
        """Estimate it from the runs that have ended, or else from the archived ones."""
        has_results = self.ended > len(self.without_result)
        usual = self._ended_slot_seconds / self.ended if has_results else self.plan.usual_seconds
        if usual is None or self.ended >= self.total:
            return None
        flying = [max(0, usual - (now - since)) for (_, judge), since in self._calls.items() if not judge]
        queued = max(0, self.total - self.ended - len(flying))
        start = max(0, self.pause.until - now) if self.pause else 0
        slots = sorted(max(start, free) for free in [*flying, *[0] * (self.plan.concurrency - len(flying))])
        rounds, last = divmod(queued - 1, len(slots))
        end = max([slots[last] + (rounds + 1) * usual if queued else 0, *flying])
        return end + self._scoring_seconds
