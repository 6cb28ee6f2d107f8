"""Estimates how much larger an experiment must be for an interval to clear a limit."""

import math

import numpy as np

from trysquare.stats.means import Sides, bounds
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


def _enlarged(sides: Sides, times: float) -> Sides:
    """Repeat the values evenly. More tasks narrow the interval on these tasks as more rounds would."""

    def picks(values: Values) -> np.ndarray:
        count = math.ceil(len(values) * times)
        places = (2 * np.arange(count) + 1) * len(values) // (2 * count)
        return np.argsort(values, kind="stable")[places]

    if not sides.paired:
        return sides._replace(
            reference=sides.reference[picks(sides.reference)], cell=sides.cell[picks(sides.cell)]
        )
    at = picks(sides.by_task)
    within = sides.within and Within(sides.within.runs[:, at], sides.within.squares[:, at])
    return sides._replace(reference=sides.reference[at], cell=sides.cell[at], within=within)
