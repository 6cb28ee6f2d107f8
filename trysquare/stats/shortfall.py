"""Estimates how much larger an experiment must be for an interval to clear a limit."""

import math

import numpy as np

from trysquare.plan.resting import quiet_runs
from trysquare.stats.baseline import Design
from trysquare.stats.means import Sides, bounds
from trysquare.stats.power_played import why_stop
from trysquare.stats.resample import Values
from trysquare.stats.within_tasks import Within

MOST_TIMES = 50
_GROWTH = 1.1


def times_needed(sides: Sides, level: float, limit: float) -> float | None:
    """Return how many times the runs would put the whole interval on the gap's side of the limit.

    The gap and the scatter are taken to stay as they are. Return None if `MOST_TIMES` are not enough.
    """
    for step in range(1, math.ceil(math.log(MOST_TIMES, _GROWTH))):
        larger = _enlarged(sides, _GROWTH**step)
        low, high = (end - larger.gap + sides.gap for end in bounds(larger, level))
        if not (low <= limit <= high):
            return len(larger.cell) / len(sides.cell)
    return None


def design_needed(design: Design, ways: list[Sides]) -> Design | None:
    """Return the next larger design whose looks would end in a claim or a pass.

    Each task is taken to keep its means and its scatter. Return None if `MOST_TIMES` are not enough.
    """
    larger = design.larger(MOST_TIMES * design.repetitions)
    return next((one for one in larger if all(_succeeds(one, sides) for sides in ways)), None)


def _succeeds(design: Design, sides: Sides) -> bool:
    for look, rested in zip(design.stages, quiet_runs(design.looks), strict=True):
        if why := why_stop(design, _at(sides, look.repetitions, rested), look):
            return why != "futile"
    return False


def _at(sides: Sides, repetitions: int, rested: int) -> Sides:
    """Return the same result at a look, by which a task whose runs all agree has had `rested` of them."""
    if not sides.within:
        return _enlarged(sides, repetitions / len(sides.cell))
    runs, squares = sides.within
    quiet = (sides.reference == sides.cell) & ~squares.any(axis=0)
    made = np.tile(np.where(quiet, rested, repetitions), (2, 1))
    return sides._replace(within=Within(made, squares * made / runs))


def _enlarged(sides: Sides, times: float) -> Sides:
    """Repeat the values evenly. More tasks narrow the interval on these tasks as more repetitions would."""

    def picks(values: Values) -> np.ndarray:
        count = math.ceil(round(len(values) * times, 9))
        places = (2 * np.arange(count) + 1) * len(values) // (2 * count)
        return np.argsort(values, kind="stable")[places]

    if not sides.paired:
        return sides._replace(
            reference=sides.reference[picks(sides.reference)], cell=sides.cell[picks(sides.cell)]
        )
    at = picks(sides.by_task)
    within = sides.within and Within(sides.within.runs[:, at], sides.within.squares[:, at])
    return sides._replace(reference=sides.reference[at], cell=sides.cell[at], within=within)
