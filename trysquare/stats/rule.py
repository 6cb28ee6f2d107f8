"""The rule of evidence: when a gap is established."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trysquare.stats.boundaries import CEILING, FEWEST_TASKS, LEVEL
from trysquare.stats.permutation import Pair, Tail, rank_test, sign_test, worst_noise
from trysquare.stats.resample import Statistic, Values, bounds, point, resample

_SMALL_TABLE = 400


class Evidence(NamedTuple):
    gap: float
    low: float
    high: float
    p: float
    """Before any adjustment for the number of gaps."""
    established: bool


def compare(
    reference: Values, cell: Values, statistic: Statistic, draws: int, seed: int, level: float = LEVEL
) -> Evidence:
    """One cell against the reference. `mean` is for a rate, given as zeros and ones."""
    return compare_pairs([(reference, cell)], statistic, draws, seed, level)


def compare_pairs(
    pairs: Sequence[Pair], statistic: Statistic, draws: int, seed: int, level: float = LEVEL
) -> Evidence:
    """The mean gap of several pairs of cells, with runs resampled and relabelled within their own."""
    samples = [values for pair in pairs for values in pair]
    drawn = resample(samples, statistic, draws, seed)
    gaps = np.subtract(drawn[1::2], drawn[::2]).mean(axis=0)
    gap = sum(point(cell, statistic) - point(reference, statistic) for reference, cell in pairs) / len(pairs)
    tail = rank_test(pairs)
    scale = max(abs(point(values, statistic)) for values in samples)
    return _weigh(gap, gaps, scale, tail, rejects(tail, pairs, statistic, level), level)


def compare_tasks(gaps: Values, draws: int, seed: int) -> Evidence:
    """The mean of one gap per task, with the tasks resampled and their signs flipped."""
    [drawn] = resample([gaps], "mean", draws, seed)
    tail = sign_test(gaps, draws, seed)
    rejected = len(gaps) >= FEWEST_TASKS and signs_reject(tail)
    return _weigh(float(gaps.mean()), drawn, float(np.abs(gaps).max()), tail, rejected, LEVEL)


def holm(chances: Sequence[float]) -> list[float]:
    order = np.argsort(chances)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(chances) * np.arange(len(order), 0, -1))
    return [min(1.0, float(chance)) for chance in adjusted]


def without_noise(gaps: Values, scale: float | Values) -> Values:
    """(0.1 + 0.2) / 2 is not 0.15 to a computer, and that must not pass for a gap."""
    return np.where(np.abs(gaps) <= 1e-14 * scale, 0.0, gaps)


def rejects(tail: Tail, pairs: Sequence[Pair], statistic: Statistic, level: float) -> bool:
    """The test's half of the rule. At a planned look the ceiling shrinks with the level."""
    ceiling = CEILING * (level / LEVEL)
    if tail.mid_p >= level:
        return False
    if tail.mid_p <= ceiling / 2:  # The whole p is at most twice the mid-p.
        return True
    sizes = [len(values) for values in pairs[0]]
    # The whole p always holds the ceiling, but on a small table of rates it would give up real gaps.
    if statistic == "mean" and len(pairs) == 1 and sum(sizes) <= _SMALL_TABLE:
        return worst_noise(tail.mid_p, *sizes) <= ceiling
    return tail.p <= ceiling


def signs_reject(tail: Tail) -> bool:
    return tail.mid_p < LEVEL and tail.p <= CEILING


def _weigh(gap: float, drawn: Values, scale: float, tail: Tail, rejected: bool, level: float) -> Evidence:
    drawn = without_noise(drawn, scale)
    low, high = bounds(drawn, level)
    own_p = min(1.0, 2 * min(float((drawn <= 0).mean()), float((drawn >= 0).mean())))
    established = rejected and (low > 0 or high < 0)
    gap = float(without_noise(np.array(gap), scale))
    return Evidence(gap, low, high, max(tail.mid_p, own_p), established)
