"""What the rule of evidence does with every pair of scores, for sides of one size."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import Look
from trysquare.stats.permutation import Pair, rank_test
from trysquare.stats.resample import Values, bound_ranks
from trysquare.stats.rule import rejects

_KNOTS = 81


@cache
def fates(runs: int, look: Look, draws: int) -> tuple[Values, Values]:
    """By the two sides' scores: the chance that the gap is established, and that the cell is given up.

    Near the edge the draws decide, and they depend on the order of the runs. Whole rows of tables lie there,
    so asking the rule about one order would be several points off.
    """
    laws = np.array([binomial(runs, score / runs) for score in range(runs + 1)])
    at_most = (laws.cumsum(axis=1) @ laws.T).clip(0, 1)
    crossing = np.minimum(at_most, at_most.T)  # The chance that one draw reaches zero or goes past it.
    rejected = _far_enough(runs, lambda pairs: rejects(rank_test(pairs), pairs, "mean", look.level))
    established = rejected * _at_most(bound_ranks(draws, look.level)[0], draws, crossing)
    if look.futile == 1:
        return established, np.zeros_like(established)
    hopeful = _far_enough(runs, lambda pairs: rank_test(pairs).mid_p <= look.futile)
    return established, 1 - hopeful * _at_most(int(look.futile / 2 * draws), draws, crossing)


def binomial(runs: int, rate: float) -> Values:
    """The chance of each score."""
    scores = np.arange(runs + 1)
    if not 0 < rate < 1:
        return np.where(scores == runs * (rate >= 1), 1.0, 0.0)
    log_ways = np.concatenate([[0], np.cumsum(np.log((runs - scores[:-1]) / scores[1:]))])
    law: Values = np.exp(log_ways + scores * math.log(rate) + (runs - scores) * math.log1p(-rate))
    return law


def _at_most(count: int, draws: int, chance: Values) -> Values:
    """That `count` of the draws cross at most: binomial, which is nearly normal on the arcsine scale."""
    scores = (
        2 * math.sqrt(draws) * (math.asin(math.sqrt((count + 0.75) / draws)) - np.arcsin(np.sqrt(chance)))
    )
    grid = np.linspace(-6, 6, 241)
    return np.where(
        chance > 0, np.interp(scores, grid, [math.erfc(-z / math.sqrt(2)) / 2 for z in grid], 0, 1), 1
    )


def _far_enough(runs: int, test: Callable[[list[Pair]], bool]) -> NDArray[np.bool_]:
    """Asks the test only along the edge of its region, since a wider gap is always stronger evidence."""
    scores = np.arange(runs + 1)

    def holds(low: int, high: int) -> bool:
        return test([((scores[:-1] < low).astype(float), (scores[:-1] < high).astype(float))])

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
