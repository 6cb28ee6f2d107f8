"""The chance that a design establishes a gap, under the product's own rule."""

from functools import cache
from typing import NamedTuple

import numpy as np

from trysquare.stats import power_simulated
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import Look, boundaries
from trysquare.stats.power_exact import binomial, fates
from trysquare.stats.resample import Values

TRIALS = 4000
_SEED = 1
_POOL = 1 << 16


class Power(NamedTuple):
    chance: float
    repetitions: float
    """How many a cell takes, on average."""


def power(design: Design, baseline: Baseline, effect: float) -> Power:
    """`effect` is the true gap: a fraction for a rate, the criterion's own unit for a number."""
    looks = boundaries(design.looks or (design.repetitions,)).values()
    stages = [(look, baseline.counted(look.repetitions)) for look in looks]
    if design.tasks:
        return Power(_of_suite(design.tasks, stages[0][1], baseline, effect), design.repetitions)
    if baseline.rate is None:
        return _of_numbers(stages, effect / baseline.spread)
    return _of_rates(stages, baseline.rate, baseline.rate + effect, design.draws)


def _of_rates(stages: list[tuple[Look, int]], reference: float, cell: float, draws: int) -> Power:
    """Follows the chance of every pair of scores from look to look."""
    going_on, before, found, repetitions, paid = np.ones((1, 1)), 0, 0.0, 0.0, 0
    for look, runs in stages:
        repetitions += going_on.sum() * (look.repetitions - paid)
        going_on = _more_runs(before, runs, reference).T @ going_on @ _more_runs(before, runs, cell)
        established, futile = fates(runs, look, draws)
        found += (going_on * established).sum()
        going_on *= (1 - established - futile).clip(0)
        before, paid = runs, look.repetitions
    return Power(float(found), float(repetitions))


def _more_runs(before: int, after: int, rate: float) -> Values:
    """From each score to each later one."""
    law, steps = binomial(after - before, rate), np.zeros((before + 1, after + 1))
    for score in range(before + 1):
        steps[score, score : score + len(law)] = law
    return steps


def _of_numbers(stages: list[tuple[Look, int]], effect: float) -> Power:
    reference, cell = np.random.default_rng(_SEED).standard_normal((2, TRIALS, stages[-1][1]))
    cell += effect
    found = repetitions = paid = 0
    for look, runs in stages:
        repetitions += len(cell) * (look.repetitions - paid)
        established, futile = power_simulated.medians(reference[:, :runs], cell[:, :runs], look, _SEED)
        found += int(established.sum())
        going_on = ~(established | futile)
        reference, cell, paid = reference[going_on], cell[going_on], look.repetitions
    return Power(found / TRIALS, repetitions / TRIALS)


def _of_suite(tasks: int, runs: int, baseline: Baseline, effect: float) -> float:
    """Each simulated task takes its gap from a pool, which spares simulating each of its runs."""
    if baseline.rate is None:
        pool = _gaps_of_medians(runs) + effect / baseline.spread
    else:
        pool = _gaps_of_scores(runs, min(1 - 1e-9, max(1e-9, baseline.rate)), baseline.likeness, effect)
    picks = np.random.default_rng(_SEED).integers(len(pool), size=(TRIALS, tasks), dtype=np.int32)
    return float(power_simulated.tasks(pool[picks], _SEED).mean())


@cache
def _gaps_of_medians(runs: int) -> Values:
    chance = np.random.default_rng(_SEED)
    medians = np.median(chance.standard_normal((max(4000, 200_000 // runs), runs)), axis=1)
    gaps = np.subtract(*chance.choice(medians, (2, _POOL // 2)))
    return np.concatenate([gaps, -gaps])


def _gaps_of_scores(runs: int, mean: float, likeness: float, effect: float) -> Values:
    """Each difference of two scores, as often as its chance."""
    rates = _task_rates(mean, likeness)
    # A gain mends the same share of each task's failures, and a loss spoils that of its passes.
    moved = rates + effect * ((1 - rates) / (1 - mean) if effect > 0 else rates / mean)
    pairs = zip(moved, rates, strict=True)
    law = np.mean(
        [np.convolve(binomial(runs, own), binomial(runs, rate)[::-1]) for own, rate in pairs], axis=0
    )
    return (np.searchsorted(law.cumsum(), (np.arange(_POOL) + 0.5) / _POOL) - runs).astype(float)


@cache
def _task_rates(mean: float, likeness: float) -> Values:
    """A hundred equally likely tasks that stand for a beta law."""
    size = 1 / likeness - 1
    drawn = np.random.default_rng(_SEED).beta(mean * size, (1 - mean) * size, 400_000)
    rates: Values = np.sort(drawn).reshape(100, -1).mean(axis=1)
    return rates
