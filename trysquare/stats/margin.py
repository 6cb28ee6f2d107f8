"""How much worse or better a cell may be, by bounds that hold when every run gave the same value.

A resampled interval has no width at 5/5 against 5/5, so it cannot vouch for "no worse".
"""

import math

import numpy as np

from trysquare.stats.boundaries import FEWEST_RUNS, LEVEL, critical
from trysquare.stats.gaps import per_task
from trysquare.stats.resample import Values, bounds, resample
from trysquare.stats.sample import Measure, Sample


def worst_case(sample: Sample, cell: str, measure: Measure) -> float:
    """The cell's gain on the reference is at least this, counted in the better direction."""
    sign = -1 if sample.verdict.better == "lower" else 1
    # The betting bound is cautious enough to be given the whole 5% on its one side.
    level = 2 * LEVEL if sample.tasks and measure.kind == "rate" else LEVEL
    return _floor(sample, cell, measure, sign, level)


def limits(sample: Sample, cell: str, measure: Measure, level: float = LEVEL) -> tuple[float, float]:
    """The gaps that the runs leave possible. Infinite where there are too few to say."""
    return _floor(sample, cell, measure, 1, level), -_floor(sample, cell, measure, -1, level)


def _floor(sample: Sample, cell: str, measure: Measure, sign: int, level: float) -> float:
    verdict, is_rate = sample.verdict, measure.kind == "rate"
    if sample.tasks:
        gains = sign * per_task(sample.kept, [(verdict.reference, cell)], measure)
        if is_rate:
            return bounded_mean_floor(gains, level / 2)
        [drawn] = resample([gains], "mean", verdict.draws, verdict.seed)
        return min(bounds(drawn, level)[0], median_floor(gains, level))
    reference, own = (sign * sample.kept.values(name, measure) for name in (verdict.reference, cell))
    if is_rate:
        good = [int((values == max(sign, 0)).sum()) for values in (reference, own)]
        return rate_gap_floor(good[0], len(reference), good[1], len(own), level)
    return median_floor(own, level) + median_floor(-reference, level)


def rate_gap_floor(
    reference: int, reference_runs: int, cell: int, cell_runs: int, level: float = LEVEL
) -> float:
    """The lower end of Newcombe's interval for a difference of rates, from two Wilson intervals."""
    if min(reference_runs, cell_runs) < FEWEST_RUNS:
        return -math.inf
    below = cell / cell_runs - _wilson_floor(cell, cell_runs, critical(level))
    failures = reference_runs - reference
    above = failures / reference_runs - _wilson_floor(failures, reference_runs, critical(level))
    return cell / cell_runs - reference / reference_runs - math.hypot(below, above)


def median_floor(values: Values, level: float = LEVEL) -> float:
    """The order statistic that is above the true median at most `level` / 2 of the time."""
    size, floor, tail, ways = len(values), -math.inf, 0, 1
    for rank, value in enumerate(np.sort(values)):
        tail += ways
        if tail / 2**size > level / 2:
            break
        floor, ways = float(value), ways * (size - rank) // (rank + 1)
    return floor


def bounded_mean_floor(gains: Values, risk: float = LEVEL) -> float:
    """A floor for the mean of values in [-1, 1], whatever their distribution.

    Bet a fixed share of a purse on each value being above a candidate mean. If the true mean is no
    higher, the purse is not expected to grow, so it grows 1 / `risk` times with a chance of at most `risk`.
    """
    shares = np.array([0.1, 0.25, 0.5, 0.75, 0.99])[:, None]
    low, high = -1.0, 1.0
    for _ in range(40):
        mean = (low + high) / 2
        purses = np.log1p(shares * (gains - mean) / (1 + mean)).sum(axis=1)
        too_low = np.logaddexp.reduce(purses) >= math.log(len(shares) / risk)
        low, high = (mean, high) if too_low else (low, mean)
    return low


def _wilson_floor(count: int, runs: int, z: float) -> float:
    if not count:
        return 0.0
    corrected = count - 0.5  # Without the continuity correction, small samples pass too often.
    spread = z * math.sqrt(corrected * (runs - corrected) / runs + z**2 / 4)
    return (corrected + z**2 / 2 - spread) / (runs + z**2)
