"""How much worse a cell may be, by bounds that hold when every run gave the same value.

A resampled interval has no width at 5/5 against 5/5, so it cannot vouch for "no worse".
"""

import math
from statistics import NormalDist

import numpy as np

from trysquare.stats.gaps import per_task
from trysquare.stats.resample import Values, bounds, resample
from trysquare.stats.rule import FEWEST_RUNS
from trysquare.stats.sample import Measure, Sample

_Z = NormalDist().inv_cdf(0.975)


def worst_case(sample: Sample, cell: str, measure: Measure) -> float:
    """The cell's gain on the reference is at least this, counted in the better direction."""
    verdict, is_rate = sample.verdict, measure.kind == "rate"
    sign = -1 if verdict.better == "lower" else 1
    if sample.tasks:
        gains = sign * per_task(sample.kept, [(verdict.reference, cell)], measure)
        if is_rate:
            return bounded_mean_floor(gains)
        [drawn] = resample([gains], "mean", verdict.draws, verdict.seed)
        return min(bounds(drawn)[0], median_floor(gains))
    reference, own = (sign * sample.kept.values(name, measure) for name in (verdict.reference, cell))
    if is_rate:
        good = [int((values == max(sign, 0)).sum()) for values in (reference, own)]
        return rate_gap_floor(good[0], len(reference), good[1], len(own))
    return median_floor(own) + median_floor(-reference)


def rate_gap_floor(reference: int, reference_runs: int, cell: int, cell_runs: int) -> float:
    """The lower end of Newcombe's 95% interval for a difference of rates, from two Wilson intervals."""
    if min(reference_runs, cell_runs) < FEWEST_RUNS:
        return -math.inf
    below = cell / cell_runs - _wilson_floor(cell, cell_runs)
    failures = reference_runs - reference
    above = failures / reference_runs - _wilson_floor(failures, reference_runs)
    return cell / cell_runs - reference / reference_runs - math.hypot(below, above)


def median_floor(values: Values) -> float:
    """The order statistic that is above the true median at most 2.5% of the time. Needs six values."""
    size, floor, tail, ways = len(values), -math.inf, 0, 1
    for rank, value in enumerate(np.sort(values)):
        tail += ways
        if 40 * tail > 2**size:
            break
        floor, ways = float(value), ways * (size - rank) // (rank + 1)
    return floor


def bounded_mean_floor(gains: Values) -> float:
    """A 95% floor for the mean of values in [-1, 1], whatever their distribution.

    Bet a fixed share of a purse on each value being above a candidate mean. If the true mean is no
    higher, the purse is not expected to grow, so it reaches 20 times its size at most 1 time in 20.
    """
    shares = np.array([0.1, 0.25, 0.5, 0.75, 0.99])[:, None]
    low, high = -1.0, 1.0
    for _ in range(40):
        mean = (low + high) / 2
        purses = np.log1p(shares * (gains - mean) / (1 + mean)).sum(axis=1)
        too_low = np.logaddexp.reduce(purses) >= math.log(20 * len(shares))
        low, high = (mean, high) if too_low else (low, mean)
    return low


def _wilson_floor(count: int, runs: int) -> float:
    if not count:
        return 0.0
    corrected = count - 0.5  # Without the continuity correction, small samples pass too often.
    spread = _Z * math.sqrt(corrected * (runs - corrected) / runs + _Z**2 / 4)
    return (corrected + _Z**2 / 2 - spread) / (runs + _Z**2)
