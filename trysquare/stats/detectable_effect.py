"""The smallest gap that a design is likely to find, by formulas that follow `power`. No numpy."""

import math
from statistics import NormalDist

from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import FEWEST_RUNS, FEWEST_TASKS, boundaries, critical

LIKELY = 0.8
_NORMAL = NormalDist()


def is_hopeless(design: Design, baseline: Baseline) -> bool:
    """Whether no gap can be established, however large."""
    return design.tasks < FEWEST_TASKS if design.tasks else baseline.counted(design.repetitions) < FEWEST_RUNS


def smallest_gap(design: Design, baseline: Baseline, sign: int = 1) -> float | None:
    """Upwards or downwards. None when no possible gap is likely to be found."""
    if is_hopeless(design, baseline):
        return None
    runs = baseline.counted(design.repetitions)
    if baseline.rate is None:
        return sign * baseline.spread * _in_spreads(design, runs)
    effects = filter(baseline.allows, (sign * points / 100 for points in range(1, 100)))
    chance = _in_a_suite if design.tasks else _on_one_task
    return next((e for e in effects if chance(design, runs, baseline, baseline.rate, e) >= LIKELY), None)


def _critical(design: Design) -> float:
    if design.tasks:  # Few tasks tell their own scatter poorly, as in Student's t.
        return critical(0.05) + 2.9 / (design.tasks - 4)
    if not design.looks:
        return critical(0.05)
    # The addition stands for the real gaps that are given up at an early look.
    return critical(boundaries(design.looks)[design.repetitions].level) + 0.12


def _in_spreads(design: Design, runs: int) -> float:
    scores = _critical(design) + _NORMAL.inv_cdf(LIKELY)
    if design.tasks:
        median_error = 1 if runs < 3 else math.sqrt(math.pi / 2 / (1 + 0.7 / runs))
        return scores * median_error * math.sqrt(2 / runs / design.tasks)
    # An interval on medians takes a gap about a quarter larger than one on means would.
    return scores * 1.27 * math.sqrt(2 / runs)


def _on_one_task(design: Design, runs: int, _: Baseline, rate: float, effect: float) -> float:
    """Over every pair of scores for a few runs, where whole counts matter; else by the normal law."""
    edge, moved = _critical(design), min(1, max(0, rate + effect))
    if runs > 12:
        pooled, own = (rate + moved) * (2 - rate - moved) / 2, rate * (1 - rate) + moved * (1 - moved)
        return _NORMAL.cdf((abs(effect) * math.sqrt(runs) - edge * math.sqrt(pooled)) / math.sqrt(own))
    reference, cell = (_binomial(runs, chance) for chance in (rate, moved))
    return sum(
        first * second
        for a, first in enumerate(reference)
        for b, second in enumerate(cell)
        if (a - b) ** 2 * (2 * runs - 2) > edge**2 * (a + b) * (2 * runs - a - b)
    )


def _in_a_suite(design: Design, runs: int, baseline: Baseline, rate: float, effect: float) -> float:
    # A loss is a gain on the failures.
    rate, gain = rate if effect > 0 else 1 - rate, abs(effect)
    mended, between = gain / (1 - rate), baseline.likeness * rate * (1 - rate)
    moved = rate + gain
    within = rate * (1 - rate) + moved * (1 - moved) - between * (1 + (1 - mended) ** 2)
    error = math.sqrt((within / runs + mended**2 * between) / design.tasks)
    by_size = _NORMAL.cdf(gain / error - _critical(design))
    if by_size < LIKELY:
        return by_size
    # Tasks whose two sides tie say nothing, and enough must be left.
    tied = _chance_of_a_tie(min(runs, 12), rate, mended, baseline.likeness)
    too_few = sum(
        math.comb(design.tasks, count) * (1 - tied) ** count * tied ** (design.tasks - count)
        for count in range(FEWEST_TASKS)
    )
    return by_size * (1 - too_few)


def _chance_of_a_tie(runs: int, rate: float, mended: float, likeness: float) -> float:
    """Over tasks whose rates follow a beta law. Of the cell's `score` passes, `own` needed no mending."""
    a, b = rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1)

    def log_beta(x: float, y: float) -> float:
        return math.lgamma(x) + math.lgamma(y) - math.lgamma(x + y)

    return sum(
        math.comb(runs, score) ** 2
        * (1 - mended) ** (runs - score)
        * share
        * math.exp(log_beta(a + score + own, b + 2 * (runs - score)) - log_beta(a, b))
        for score in range(runs + 1)
        for own, share in enumerate(_binomial(score, 1 - mended))
    )


def _binomial(runs: int, rate: float) -> list[float]:
    return [math.comb(runs, count) * rate**count * (1 - rate) ** (runs - count) for count in range(runs + 1)]
