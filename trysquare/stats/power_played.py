"""Plays simulated experiments one by one, look by look, through the report's own tests and intervals."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from trysquare.archive.records import Why
from trysquare.plan.resting import rests_in
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import Look
from trysquare.stats.means import Sides, bounds, p_value
from trysquare.stats.resample import Values
from trysquare.stats.within_tasks import Within

TRIALS = 1000
_SEED = 1


def played(design: Design, baseline: Baseline, effect: float) -> tuple[float, float]:
    """Return the chance of a claim, or of a pass of the margin, and the mean repetitions of a task."""
    stages = [(look, baseline.count(look.repetitions * design.pooled)) for look in design.stages]
    binary = baseline.rate is not None
    outcomes = [play(design, stages, values, binary) for values in _experiments(design, baseline, effect)]
    chance, repetitions = np.mean(outcomes, axis=0).tolist()
    return chance, repetitions


def play(design: Design, stages: list[tuple[Look, int]], values: Values, binary: bool) -> tuple[bool, float]:
    """Return whether one experiment ends in a claim or a pass, and the mean repetitions of its tasks.

    Each look comes with the runs a side that count by then. `values` is by side, task and repetition.
    """
    made, quiet, start = np.ones(values.shape[1:], bool), np.zeros(values.shape[1], bool), 0
    for look, end in stages:
        made[:, start:end] = ~np.outer(quiet, [rests_in(n, start) for n in range(start, end)])
        if why := why_stop(design, _sides(design, values[..., :end], made[:, :end], binary), look):
            break
        if design.tasks:
            quiet = ((values[..., :end] == values[:1, :, :1]) | ~made[:, :end]).all(axis=(0, 2))
        start = end
    return why not in (None, "futile"), look.repetitions * float(made[:, :end].mean())


@cache
def task_rates(mean: float, likeness: float, count: int) -> Values:
    """Return the rates of this many equally likely tasks, which stand for a beta law."""
    size, mean = 1 / likeness - 1, min(1 - 1e-9, max(1e-9, mean))
    drawn = np.random.default_rng(_SEED).beta(mean * size, (1 - mean) * size, 400_000 // count * count)
    rates: Values = np.sort(drawn).reshape(count, -1).mean(axis=1)
    return rates


def moved(rates: Values, mean: float, effect: float) -> Values:
    """Return the cell's rates: a gain mends one share of every task's failures, and a loss spoils passes."""
    return rates + effect * ((1 - rates) / max(1e-9, 1 - mean) if effect > 0 else rates / max(1e-9, mean))


def _experiments(design: Design, baseline: Baseline, effect: float) -> Iterator[Values]:
    """Yield each experiment's values, by side, task and repetition."""
    chance = np.random.default_rng(_SEED)
    shape = (2, design.tasks or 1, baseline.count(design.repetitions * design.pooled))
    if baseline.rate is None:
        shift = np.array([0, effect])[:, None, None]
        yield from (chance.normal(shift, baseline.spread, shape) for _ in range(TRIALS))
        return
    drawn, rates = design.counts_tasks, np.array([baseline.rate])
    if design.tasks:
        rates = task_rates(baseline.rate, baseline.likeness, 100 if drawn else design.tasks)
    both = np.array([rates, moved(rates, baseline.rate, effect)])[..., None]
    for _ in range(TRIALS):
        own = both[:, chance.integers(len(rates), size=design.tasks)] if drawn else both
        yield (chance.random(shape) < own).astype(float)


def _sides(design: Design, values: Values, made: NDArray[np.bool_], binary: bool) -> Sides:
    if not design.tasks:
        return Sides(values[0, 0], values[1, 0], binary=binary)
    runs, within = made.sum(axis=1), None
    means = (values * made).sum(axis=2) / runs
    if design.these_tasks:
        within = Within(np.array([runs, runs]), ((values - means[..., None]) ** 2 * made).sum(axis=2))
    return Sides(means[0], means[1], True, binary, within=within)


def why_stop(design: Design, sides: Sides, look: Look) -> Why | None:
    """Return why a cell with these runs stops at this look, if it does."""
    if design.margin is None:
        return look.on_gap((p := p_value(sides)) < look.level, p)
    low, high = bounds(sides, look.level)
    loss, worst = (-sides.gap, -low) if design.margin > 0 else (sides.gap, high)
    return look.on_margin(loss, worst, abs(design.margin))
