"""The rule of evidence on thousands of simulated experiments at once, one to a row.

Calling `rule` on each would take minutes. The tests hold the two to the same answers.
"""

from bisect import bisect_left
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import CEILING, FEWEST_TASKS, LEVEL, Look, critical
from trysquare.stats.permutation import Pair, rank_test, sign_test
from trysquare.stats.resample import Values, bound_ranks, indices
from trysquare.stats.rule import rejects, signs_reject

DRAWS = 1000
_ALL_FLIPS = 12
_MANY_TASKS = 100
_SETS = 10
"""Of draws. Each serves a share of the rows, so that the luck of one set does not sway them all."""
Flags = NDArray[np.bool_]


def medians(reference: Values, cell: Values, look: Look, seed: int) -> tuple[Flags, Flags]:
    """Which rows are established, and which futile. The sides are of one size, and have no ties."""
    runs = cell.shape[1]
    places = np.argsort(np.hstack([reference, cell]), axis=1) >= runs
    wins = places @ np.arange(2 * runs) - runs * (runs - 1) // 2
    wins = np.maximum(wins, runs * runs - wins)
    to_reject, to_hope = _wins_needed(runs, look)
    rejected, futile = wins >= to_reject, wins < to_hope
    # The draws matter only where the test has not settled the row.
    asked = np.flatnonzero(rejected | (~futile & (look.futile < 1)))
    crossing = np.full(len(cell), DRAWS)
    for rows, middles in zip(np.array_split(asked, _SETS), _middles(runs, seed), strict=True):
        sides = (np.sort(side[rows]).T.astype(np.float32, order="C") for side in (reference, cell))
        first, second = (side[at[:, 0]] + side[at[:, 1]] for side, at in zip(sides, middles, strict=True))
        crossing[rows] = _crossing(second > first, second < first)
    futile[asked] |= np.minimum(1, 2 * crossing[asked] / DRAWS) > look.futile
    established = rejected & (crossing <= bound_ranks(DRAWS, look.level)[0])
    return established, futile & ~established


def tasks(gaps: Values, seed: int) -> Flags:
    """Which rows of tasks' gaps are established."""
    count, established = gaps.shape[1], np.zeros(len(gaps), bool)
    if count < FEWEST_TASKS:
        return established
    if count > _MANY_TASKS:  # The flipped sum is then normal, and the interval agrees with the test.
        established[:] = gaps.sum(axis=1) ** 2 > critical(LEVEL) ** 2 * np.einsum("ij,ij->i", gaps, gaps)
        return established
    parts = np.array_split(np.arange(len(gaps)), _SETS)
    for rows, (signs, weights) in zip(parts, _signs_and_weights(count, seed), strict=True):
        own = gaps[rows].T.astype(np.float32)
        sums, noise = np.abs(own.sum(axis=0)), 1e-5 * np.abs(own).sum(axis=0)
        flipped = np.abs(signs @ own)
        beyond = _count(flipped > sums + noise) / len(signs)
        whole = _count(flipped >= sums - noise) / len(signs)
        rejected = ((beyond + whole) / 2 < LEVEL) & (whole <= CEILING)
        if count > _ALL_FLIPS:
            # Few or small gaps give few possible p, and some lie too near the ceiling for a sample of flips.
            differing = np.count_nonzero(own, axis=0)
            coarse = (differing <= _ALL_FLIPS) | (np.isin(own, (-1, 0, 1)).all(axis=0) & (differing <= 28))
            for row in np.flatnonzero(coarse & (np.abs(whole - CEILING) < 0.03)):
                rejected[row] = _signs_reject(tuple(sorted(filter(None, own[:, row].tolist()))))
        drawn = weights @ own[:, rejected]
        established[rows[rejected]] = _crossing(drawn > 0, drawn < 0) <= bound_ranks(DRAWS, LEVEL)[0]
    return established


@cache
def _signs_reject(gaps: tuple[float, ...]) -> bool:
    return signs_reject(sign_test(np.array(gaps), DRAWS, 0))


def _count(flags: Flags) -> NDArray[np.int64]:
    counts: NDArray[np.uint16] = flags.view(np.uint8).sum(axis=0, dtype=np.uint16)
    return counts.astype(np.int64)


def _crossing(above: Flags, below: Flags) -> NDArray[np.int64]:
    """For each column, the draws that reach zero or go past it."""
    return DRAWS - np.maximum(_count(above), _count(below))


@cache
def _wins_needed(runs: int, look: Look) -> tuple[int, int]:
    """Of the runs x runs matches between the sides: how many reject, and how many leave hope."""

    def pair(wins: int) -> list[Pair]:
        order = np.arange(runs, dtype=float)
        return [(order, (wins + order) // runs - 1 + (order + 1) / (runs + 1))]

    counts = range((runs * runs + 1) // 2, runs * runs + 1)
    to_reject = bisect_left(
        counts, True, key=lambda n: rejects(rank_test(pair(n)), pair(n), "median", look.level)
    )
    to_hope = bisect_left(counts, True, key=lambda n: rank_test(pair(n)).mid_p <= look.futile)
    return counts[0] + to_reject, counts[0] + to_hope


@cache
def _middles(runs: int, seed: int) -> NDArray[np.int64]:
    """By set, side and draw: where the two middle runs are in a sorted row, which the size alone decides."""
    picks = np.sort(indices((runs, runs), _SETS * DRAWS, seed))[:, :, [(runs - 1) // 2, runs // 2]]
    return picks.reshape(2, _SETS, DRAWS, 2).swapaxes(0, 1).astype(np.int64)


@lru_cache(maxsize=1)
def _signs_and_weights(count: int, seed: int) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    """By set: flips of the tasks' signs, all of them if they are few, and each draw's picks of each task."""
    generator, found = np.random.default_rng(seed), []
    for _ in range(_SETS):
        if count <= _ALL_FLIPS:
            flips = np.arange(2 ** (count - 1))[:, None] >> np.arange(count) & 1
        else:
            flips = generator.integers(2, size=(DRAWS, count))
        picks = generator.integers(count, size=(DRAWS, count)) + count * np.arange(DRAWS)[:, None]
        weights = np.bincount(picks.ravel(), minlength=DRAWS * count).reshape(DRAWS, count)
        found.append(((1 - 2 * flips).astype(np.float32), weights.astype(np.float32)))
    return found
