"""Computes the chance of a claim on the criterion, or of a pass of the margin, by the report's rule."""

from typing import NamedTuple

import numpy as np

from trysquare.stats import power_simulated
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import Look
from trysquare.stats.power_exact import binomial, fates
from trysquare.stats.power_played import moved, played, task_rates
from trysquare.stats.resample import Values

TRIALS = 4000
_SEED = 1
_POOL = 1 << 16


class Power(NamedTuple):
    chance: float
    repetitions: float
    """A cell takes this many repetitions, on average."""


def power(design: Design, baseline: Baseline, effect: float) -> Power:
    """Return the power for a true gap, which is a fraction for a rate and in its own unit for a number."""
    if design.margin or design.these_tasks or (design.tasks and design.looks):
        return Power(*played(design, baseline, effect))
    stages = [(look, baseline.count(look.repetitions * design.pooled)) for look in design.stages]
    if design.tasks:
        return Power(_of_suite(design.tasks, *stages[0], baseline, effect), design.repetitions)
    if baseline.rate is None:
        return _of_numbers(stages, effect / baseline.spread)
    return _of_rates(stages, baseline.rate, baseline.rate + effect)


def _of_rates(stages: list[tuple[Look, int]], reference: float, cell: float) -> Power:
    """Follow the chance of every pair of scores from look to look."""
    going_on, before, found, repetitions, paid = np.ones((1, 1)), 0, 0.0, 0.0, 0
    for look, runs in stages:
        repetitions += going_on.sum() * (look.repetitions - paid)
        going_on = _more_runs(before, runs, reference).T @ going_on @ _more_runs(before, runs, cell)
        established, futile = fates(runs, look)
        found += (going_on * established).sum()
        going_on *= ~(established | futile)
        before, paid = runs, look.repetitions
    return Power(float(found), float(repetitions))


def _more_runs(before: int, after: int, rate: float) -> Values:
    """Return the chance to go from each score after `before` runs to each score after `after`."""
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
        established, futile = power_simulated.numbers(reference[:, :runs], cell[:, :runs], look)
        found += int(established.sum())
        going_on = ~(established | futile)
        reference, cell, paid = reference[going_on], cell[going_on], look.repetitions
    return Power(found / TRIALS, repetitions / TRIALS)


def _of_suite(tasks: int, look: Look, runs: int, baseline: Baseline, effect: float) -> float:
    chance = np.random.default_rng(_SEED)
    if baseline.rate is None:
        gaps = chance.normal(effect / baseline.spread, (2 / runs) ** 0.5, (TRIALS, tasks))
    else:  # Each task takes its gap from a pool, which spares simulating each of its runs.
        pool = _gaps_of_scores(runs, min(1 - 1e-9, max(1e-9, baseline.rate)), baseline.likeness, effect)
        gaps = pool[chance.integers(len(pool), size=(TRIALS, tasks), dtype=np.int32)]
    return float(power_simulated.tasks(gaps, look.level).mean())


def _gaps_of_scores(runs: int, mean: float, likeness: float, effect: float) -> Values:
    """Return a pool that holds each difference of two scores as often as its chance."""
    rates = task_rates(mean, likeness, 100)
    pairs = zip(moved(rates, mean, effect), rates, strict=True)
    law = np.mean(
        [np.convolve(binomial(runs, own), binomial(runs, rate)[::-1]) for own, rate in pairs], axis=0
    )
    return (np.searchsorted(law.cumsum(), (np.arange(_POOL) + 0.5) / _POOL) - runs).astype(float)
