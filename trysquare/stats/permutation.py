"""Two-sided permutation tests: of ranks between two samples, and of signs over tasks."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.resample import Values, blocks, stream

Pair = tuple[Values, Values]
"""The reference's values and the cell's."""

_EXACT_RANKS = 40 * 80  # The smaller side times the total, up to which every relabelling is counted.
_EXACT_SIGNS = 28


class Tail(NamedTuple):
    """The chance, when nothing differs, of a result beyond the observed one and of one just as far out."""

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
    """On the sum of the cells' midranks. With several pairs, runs change sides only within their pair."""
    pooled = [np.concatenate(pair) for pair in pairs]
    levels = np.unique(np.concatenate(pooled))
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
    law = reduce(np.convolve, laws)
    excess = np.abs(np.arange(len(law)) - expected) - distance
    return Tail(float(law[excess > 1e-7].sum()), float(law[np.abs(excess) <= 1e-7].sum()))


def worst_noise(mid_p: float, reference: int, cell: int) -> float:
    """How often noise gives a mid-p this small at these sizes, at the true rate where it is likeliest."""
    marked, mid_ps, chances, binomial = _every_table(reference, cell)
    return float((binomial @ np.bincount(marked, chances * (mid_ps <= mid_p + 1e-11))).max())


@lru_cache(maxsize=16)
def _every_table(reference: int, cell: int) -> tuple[NDArray[np.int64], Values, Values, Values]:
    """Each result's number of marked runs, mid-p and chance given that number; and that number's law."""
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
    return (
        np.repeat(counts, list(map(len, chances))),
        np.concatenate(mid_ps),
        np.concatenate(chances),
        binomial,
    )


def sign_test(gaps: Values, draws: int, seed: int) -> Tail:
    """On the sum of the gaps, each taken with either sign."""
    gaps = gaps[gaps != 0]
    distance, noise = abs(float(gaps.sum())), 1e-9 * float(np.abs(gaps).sum())
    if len(gaps) > _EXACT_SIGNS:
        generator = stream(seed)
        shapes = ((rows.stop - rows.start, len(gaps)) for rows in blocks(draws, len(gaps)))
        sums = [np.where(generator.random_sample(shape) < 0.5, gaps, -gaps).sum(axis=1) for shape in shapes]
        # The observed signs count as one more draw, which keeps a sampled test at its level.
        excess = np.append(np.abs(np.concatenate(sums)), distance) - distance
        return Tail(float((excess > noise).mean()), float((np.abs(excess) <= noise).mean()))
    # All 2^n sums, from the 2^(n/2) of each half.
    left, right = (np.sort(_signed_sums(half)) for half in np.array_split(gaps, 2))

    def share_above(limit: float) -> float:
        if limit < 0:
            return 1.0
        return (
            2 * float((len(right) - np.searchsorted(right, limit - left, "right")).sum()) / (1 << len(gaps))
        )

    beyond = share_above(distance + noise)
    return Tail(beyond, (share_above(distance - noise) if len(gaps) else 1.0) - beyond)


def _signed_sums(gaps: Values) -> Values:
    sums = np.zeros(1)
    for gap in gaps:
        sums = np.concatenate([sums - gap, sums + gap])
    return sums


def _doubled_ranks(values: Values) -> NDArray[np.int64]:
    """Twice the midranks, which makes them whole."""
    _, level, ties = np.unique(values, return_inverse=True, return_counts=True)
    doubled: NDArray[np.int64] = (2 * np.cumsum(ties) - ties + 1)[level]
    return doubled


def _count_law(total: int, marked: int, size: int) -> Values:
    """Hypergeometric: the chance of each number of marked runs among `size`."""
    least, most = max(0, size + marked - total), min(size, marked)
    count = np.arange(least, most, dtype=float)
    steps = (marked - count) * (size - count) / ((count + 1) * (total - marked - size + count + 1))
    logs = np.concatenate([[0], np.cumsum(np.log(steps))])
    weights = np.exp(logs - logs.max())
    return np.concatenate([np.zeros(least), weights / weights.sum()])


@lru_cache(maxsize=256)
def _sum_law(scores: tuple[int, ...], size: int) -> Values:
    """The chance of each sum of `size` of these ascending scores."""
    total = len(scores)
    if size > total - size:
        others = _sum_law(scores, total - size)
        return np.concatenate([np.zeros(sum(scores) + 1 - len(others)), others[::-1]])
    below = np.concatenate([[0], np.cumsum(scores)]).tolist()
    ways = np.zeros((size + 1, below[total] - below[total - size] + 1))  # By runs taken, then by their sum.
    ways[0, 0] = 1
    for seen, score in enumerate(scores):
        # Only the part of the table that is filled by now and can still reach `size` runs.
        few, many = max(0, size - (total - seen)), min(seen, size - 1)
        low, high = below[few], below[seen] - below[seen - many] + 1
        ways[few + 1 : many + 2, low + score : high + score] += ways[few : many + 1, low:high]
    law: Values = ways[size] / ways[size].sum()
    return law
