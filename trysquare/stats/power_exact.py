"""Works out what the rule of claims does with every pair of scores, for sides of one size."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import Look
from trysquare.stats.means import Sides, p_value
from trysquare.stats.resample import Values

_KNOTS = 81


@cache
def fates(runs: int, look: Look) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return, by the two sides' scores, whether the gap is claimed and whether the cell is given up."""
    claimed = _far_enough(runs, lambda p: p < look.level)
    return claimed, ~_far_enough(runs, lambda p: p <= look.futile) if look.futile < 1 else claimed & False


def binomial(runs: int, rate: float) -> Values:
    """Return the chance of each score."""
    scores = np.arange(runs + 1)
    if not 0 < rate < 1:
        return np.where(scores == runs * (rate >= 1), 1.0, 0.0)
    log_ways = np.concatenate([[0], np.cumsum(np.log((runs - scores[:-1]) / scores[1:]))])
    law: Values = np.exp(log_ways + scores * math.log(rate) + (runs - scores) * math.log1p(-rate))
    return law


def _far_enough(runs: int, test: Callable[[float], bool]) -> NDArray[np.bool_]:
    """Return the pairs of scores whose p passes a test. Only the edge is asked: wider gaps are stronger."""
    scores = np.arange(runs + 1)

    def holds(low: int, high: int) -> bool:
        reference, cell = ((scores[:-1] < score).astype(float) for score in (low, high))
        return test(p_value(Sides(reference, cell, binary=True)))

    knots, least, distance = np.unique(np.linspace(0, runs, _KNOTS).round().astype(int)).tolist(), [], 0
    for low in knots:
        distance = min(distance, runs - low + 1)
        while distance and holds(low, low + distance - 1):
            distance -= 1
        while low + distance <= runs and not holds(low, low + distance):
            distance += 1
        least.append(distance)
    above: NDArray[np.bool_] = scores - scores[:, None] >= np.interp(scores, knots, least).round()[:, None]
    return above | above.T
