"""Runs the tests of `means` on thousands of simulated experiments at once, one to a row.

Calling `means` on each would take minutes. The project's tests hold the two to the same answers.
"""

from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import FEWEST_RUNS, Look, student_critical
from trysquare.stats.permutation import sign_test
from trysquare.stats.resample import Values

_ALL_DEALS = 7
_ALL_FLIPS = 12
Flags = NDArray[np.bool_]


def numbers(reference: Values, cell: Values, look: Look) -> tuple[Flags, Flags]:
    """Return which rows are claimed and which are given up, for sides of one size."""
    runs, nothing = cell.shape[1], np.zeros(len(cell), bool)
    if runs < 2:
        return nothing, nothing
    first, second = reference.var(axis=1, ddof=1), cell.var(axis=1, ddof=1)
    scores = np.abs(cell.mean(axis=1) - reference.mean(axis=1)) / np.sqrt((first + second) / runs)
    freedom = ((runs - 1) * (first + second) ** 2 / (first**2 + second**2)).astype(int)
    claimed = _beyond(scores, freedom, look.level) & (runs >= FEWEST_RUNS)
    if runs <= _ALL_DEALS:  # With more runs, relabelling seldom overturns Welch's test on normal values.
        pooled, places = np.hstack([reference, cell])[claimed], range(2 * runs)
        deals = [
            [1 if run in deal else -1 for run in places] for deal in combinations(places, runs) if 0 in deal
        ]
        claimed[claimed] = _share_as_far(np.array(deals), pooled) < look.level
    return claimed, ~_beyond(scores, freedom, look.futile) if look.futile < 1 else nothing


def tasks(gaps: Values, level: float) -> Flags:
    """Return which rows of tasks' gaps are claimed."""
    differing, squares = np.count_nonzero(gaps, axis=1), np.einsum("ij,ij->i", gaps, gaps)
    whole = bool((gaps[0] % 1 == 0).all())  # Sums of whole gaps move in steps, so they take a correction.
    normal = (np.abs(gaps.sum(axis=1)) - whole).clip(0) ** 2 / squares.clip(1e-300)
    # Student's t stands in for the flips. For whole gaps, its freedom is fitted to their kurtosis.
    fitted = 3 * squares**2 / np.einsum("ij,ij->i", gaps * gaps, gaps * gaps).clip(1) - 3
    freedom = fitted.round().astype(np.int64) if whole else differing - 1
    scores = np.sqrt(normal * freedom.clip(0) / (freedom + 1 - normal).clip(1e-9))
    claimed = _beyond(scores, freedom, level)
    # Near the edge the flips are counted, if they are few or all of one size.
    near = _beyond(scores, freedom, 3 * level) & ~_beyond(scores, freedom, level / 3)
    for row in np.flatnonzero(near & (differing > _ALL_FLIPS) & (squares == differing)):
        claimed[row] = _signs_p(int(differing[row]), int((gaps[row] > 0).sum())) < level
    few = ((near & whole) | claimed) & (differing <= _ALL_FLIPS)
    count = min(_ALL_FLIPS, gaps.shape[1])
    largest = np.take_along_axis(gaps[few], np.argsort(-np.abs(gaps[few]), axis=1)[:, :count], axis=1)
    flips = 1 - 2 * (np.arange(2 ** (count - 1))[:, None] >> np.arange(count) & 1)
    claimed[few] = _share_as_far(flips, largest) < level
    return claimed


@cache
def _signs_p(count: int, gains: int) -> float:
    return sign_test(np.where(np.arange(count) < gains, 1.0, -1.0))


def _beyond(scores: Values, freedom: NDArray[np.int64], level: float) -> Flags:
    distinct, which = np.unique(
        np.where(freedom > 40, freedom // 20 * 20, freedom).clip(1, 200), return_inverse=True
    )
    flags: Flags = scores > np.array([student_critical(level, int(own)) for own in distinct])[which]
    return flags


def _share_as_far(signs: NDArray[np.int64], rows: Values) -> Values:
    """Return, for each row, the share of its signed sums that are as far from zero as the first."""
    sums = np.abs(rows.astype(np.float32) @ signs.T.astype(np.float32))
    shares: Values = np.count_nonzero(sums >= sums[:, :1] - 1e-4, axis=1) / len(signs)
    return shares
