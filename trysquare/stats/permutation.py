"""Runs two-sided permutation tests: of two samples' ranks, rates and means, and of signs over tasks."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import LEVEL
from trysquare.stats.resample import Values

Pair = tuple[Values, Values]
"""A pair holds the reference's values and then the cell's."""

_EXACT_RANKS = 40 * 80  # The smaller side times the total, up to which every relabelling is counted.
SMALL_TABLE = 400  # The runs in all, up to which every table of two scores is counted.


class Tail(NamedTuple):
    """Holds the chances, when nothing differs, of a result beyond the observed one and of one as far out."""

    beyond: float
    at: float

    # Rounded, so that a chance of exactly 1 in 20 cannot fall on either side of a threshold.
    @property
    def mid_p(self) -> float:
        return min(1.0, round(self.beyond + self.at / 2, 12))

    @property
    def p(self) -> float:
        return min(1.0, round(self.beyond + self.at, 12))


def rank_test(pairs: Sequence[Pair]) -> Tail:
    """Test the sum of the cells' midranks. With several pairs, runs change sides only within their pair."""
    pooled = [np.concatenate(pair) for pair in pairs]
    # Without the counts, numpy would import its masked arrays here.
    levels, _ = np.unique(np.concatenate(pooled), return_counts=True)
    # With two values the rank sum is a count in disguise, whose law is known at any size.
    binary = len(levels) <= 2
    scores = [
        (values > levels[0]).astype(np.int64) if binary else _doubled_ranks(values) for values in pooled
    ]
    strata = [(score, len(cell)) for score, (_, cell) in zip(scores, pairs, strict=True)]
    expected = sum(size * int(score.sum()) / len(score) for score, size in strata)
    distance = abs(sum(int(score[-size:].sum()) for score, size in strata) - expected)
    if binary:
        laws = [_count_law(len(score), int(score.sum()), size) for score, size in strata]
    elif sum(min(size, len(score) - size) * len(score) for score, size in strata) <= _EXACT_RANKS:
        laws = [_sum_law(tuple(np.sort(score).tolist()), size) for score, size in strata]
    else:
        variance = sum(size * (len(s) - size) / (len(s) - 1) * float(s.var()) for s, size in strata)
        return Tail(math.erfc(distance / math.sqrt(2 * variance)), 0) if variance else Tail(0, 1)
    return _tail(reduce(np.convolve, laws), expected, distance)


def rate_test(reference: Values, cell: Values) -> float:
    """Return a p for two rates that holds its level whatever the true rate, and wastes little of it."""
    tail = rank_test([(reference, cell)])
    if tail.mid_p >= LEVEL:
        return tail.mid_p
    small = len(reference) + len(cell) <= SMALL_TABLE
    return worst_noise(tail.mid_p, len(reference), len(cell)) if small else tail.p


def can_relabel(reference: Values, cell: Values) -> bool:
    """Say whether the sides are small enough to count every relabelling."""
    return min(len(reference), len(cell)) * (len(reference) + len(cell)) <= _EXACT_RANKS


def mean_test(reference: Values, cell: Values) -> float:
    """Return the p of a gap in means over every relabelling."""
    pooled = np.concatenate([reference, cell])
    scores = _in_steps(pooled - pooled.min(), 840 if len(pooled) <= 20 else 60)
    expected = len(cell) * float(scores.mean())
    law = _sum_law(tuple(np.sort(scores).tolist()), len(cell))
    return _tail(law, expected, abs(int(scores[len(reference) :].sum()) - expected)).p


def sign_test(gaps: Values) -> float:
    """Return the p of the sum of the tasks' gaps, over every way to flip their signs."""
    if not len(gaps := gaps[gaps != 0]):
        return 1.0
    sizes = _in_steps(np.abs(gaps), 840 if len(gaps) <= 40 else 60)
    # The chance of each sum of the sizes with a minus, as far as the lesser of the two observed sums.
    law = np.zeros(min(sizes[gaps < 0].sum(), sizes[gaps > 0].sum()) + 1)
    law[0] = 1
    for size in sizes.tolist():
        law[size:] += law[:-size]
        law /= 2
    return min(1.0, 2 * float(law.sum()))


def _in_steps(values: Values, steps: int) -> NDArray[np.int64]:
    """Round values up to whole steps of the largest, so that sums can be counted. A test stays exact."""
    whole = np.ceil(values / values.max() * steps * (1 - 1e-9)).astype(np.int64)
    reduced: NDArray[np.int64] = whole // np.gcd.reduce(whole)
    return reduced


def _tail(law: Values, expected: float, distance: float) -> Tail:
    excess = np.abs(np.arange(len(law)) - expected) - distance
    return Tail(float(law[excess > 1e-7].sum()), float(law[np.abs(excess) <= 1e-7].sum()))


def worst_noise(mid_p: float, reference: int, cell: int) -> float:
    """Return how often noise gives a mid-p this small at these sizes, at the rate where it is likeliest."""
    marked, mid_ps, chances, binomial = _every_table(reference, cell)
    return float((binomial @ np.bincount(marked, chances * (mid_ps <= mid_p + 1e-11))).max())


@lru_cache(maxsize=16)
def _every_table(reference: int, cell: int) -> tuple[NDArray[np.int64], Values, Values, Values]:
    """Return each table's marked runs, mid-p and chance given those runs, and the law of their number."""
    total = reference + cell
    mid_ps, chances = [], []
    for marked in range(total + 1):
        law = _count_law(total, marked, cell)
        _, level = np.unique(np.abs(np.arange(len(law)) * total - cell * marked), return_inverse=True)
        outermost_first = np.bincount(level, law)[::-1]
        mid_ps.append(np.cumsum(outermost_first) - outermost_first / 2)
        chances.append(outermost_first)
    counts, rates = np.arange(total + 1), np.linspace(0, 0.5, 201)[1:, None]
    log_ways = np.concatenate([[0], np.cumsum(np.log((total - counts[:-1]) / counts[1:]))])
    binomial = np.exp(log_ways + counts * np.log(rates) + (total - counts) * np.log1p(-rates))
    of_table = np.repeat(counts, list(map(len, chances)))
    return of_table, np.concatenate(mid_ps), np.concatenate(chances), binomial


def _doubled_ranks(values: Values) -> NDArray[np.int64]:
    """Return twice the midranks, which makes them whole."""
    _, level, ties = np.unique(values, return_inverse=True, return_counts=True)
    doubled: NDArray[np.int64] = (2 * np.cumsum(ties) - ties + 1)[level]
    return doubled


def _count_law(total: int, marked: int, size: int) -> Values:
    """Return the hypergeometric chance of each number of marked runs among `size`."""
    least, most = max(0, size + marked - total), min(size, marked)
    count = np.arange(least, most, dtype=float)
    steps = (marked - count) * (size - count) / ((count + 1) * (total - marked - size + count + 1))
    logs = np.concatenate([[0], np.cumsum(np.log(steps))])
    weights = np.exp(logs - logs.max())
    return np.concatenate([np.zeros(least), weights / weights.sum()])


@lru_cache(maxsize=256)
def _sum_law(scores: tuple[int, ...], size: int) -> Values:
    """Return the chance of each sum of `size` of these ascending scores."""
    total = len(scores)
    if size > total - size:
        others = _sum_law(scores, total - size)
        return np.concatenate([np.zeros(sum(scores) + 1 - len(others)), others[::-1]])
    below = np.concatenate([[0], np.cumsum(scores)]).tolist()
    ways = np.zeros((size + 1, below[total] - below[total - size] + 1))  # By runs taken, then by their sum.
    ways[0, 0] = 1
    # Between sides of one size the law is symmetric, so its lower half is enough.
    end = below[total] // 2 + 1 if 2 * size == total else ways.shape[1]
    for seen, score in enumerate(scores):
        # Only the part of the table that is filled by now and can still reach `size` runs.
        least = max(0, size - (total - seen))
        for many in range(min(seen, size - 1), least - 1, -8):  # Bands of rows follow that part closely.
            few = max(many - 7, least)
            low, high = below[few], min(below[seen] - below[seen - many] + 1, max(0, end - score))
            ways[few + 1 : many + 2, low + score : high + score] += ways[few : many + 1, low:high]
    ways[size, end:] = ways[size, below[total] - np.arange(end, ways.shape[1])]
    law: Values = ways[size] / ways[size].sum()
    return law
