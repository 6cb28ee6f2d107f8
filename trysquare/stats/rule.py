"""Decides when a gap for the typical run gets a star. Each is judged alone, so a star is not yet a claim."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trysquare.stats.boundaries import CEILING, LEVEL
from trysquare.stats.permutation import SMALL_TABLE, Pair, Tail, rank_test, worst_noise
from trysquare.stats.resample import Statistic, Values, bounds, point, resample


class Evidence(NamedTuple):
    gap: float
    low: float
    high: float
    p: float
    """This is the p of the gap alone, before any correction for the number of gaps."""
    established: bool


def compare_pairs(
    pairs: Sequence[Pair], statistic: Statistic, draws: int, seed: int, level: float = LEVEL
) -> Evidence:
    """Weigh the mean gap of some pairs of cells, with runs resampled and relabelled within their pair."""
    samples = [values for pair in pairs for values in pair]
    drawn = resample(samples, statistic, draws, seed)
    gaps = np.subtract(drawn[1::2], drawn[::2]).mean(axis=0)
    points = [point(values, statistic) for values in samples]
    observed = [cell - reference for reference, cell in zip(points[::2], points[1::2], strict=True)]
    gap = sum(observed) / len(pairs)
    tail, scale = rank_test(pairs), max(map(abs, points))
    gaps = without_noise(gaps, scale)
    low, high = bounds(gaps, level)
    own_p = min(1.0, 2 * min(float((gaps <= 0).mean()), float((gaps >= 0).mean())))
    star = (low > 0 or high < 0) and _rejects(tail, pairs, statistic, level)
    return Evidence(float(without_noise(np.array(gap), scale)), low, high, max(tail.mid_p, own_p), star)


def holm(chances: Sequence[float]) -> list[float]:
    order = np.argsort(chances)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(chances) * np.arange(len(order), 0, -1))
    return [min(1.0, float(chance)) for chance in adjusted]


def without_noise(gaps: Values, scale: float | Values) -> Values:
    """Set to zero the gaps that come of rounding alone, as between (0.1 + 0.2) / 2 and 0.15."""
    return np.where(np.abs(gaps) <= 1e-14 * scale, 0.0, gaps)


def _rejects(tail: Tail, pairs: Sequence[Pair], statistic: Statistic, level: float) -> bool:
    """Say whether the test rejects within the ceiling, which shrinks with the level at a planned look."""
    ceiling = CEILING * (level / LEVEL)
    if tail.mid_p >= level:
        return False
    if tail.mid_p <= ceiling / 2:  # The whole p is at most twice the mid-p.
        return True
    sizes = [len(values) for values in pairs[0]]
    # The whole p always holds the ceiling, but on a small table of rates it would give up real gaps.
    if statistic == "mean" and len(pairs) == 1 and sum(sizes) <= SMALL_TABLE:
        return worst_noise(tail.mid_p, *sizes) <= ceiling
    return tail.p <= ceiling
