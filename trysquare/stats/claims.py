"""States the rule of the verdict, which the finding, the gate and the planned looks all apply.

A claim is about a mean. It is made when the gap's interval, at the level of its `Standard`, excludes
zero on the runs that are kept and with the others counted against their cell, and the sides are comparable.
"""

import math

import numpy as np
from msgspec.structs import replace

from trysquare.stats import means
from trysquare.stats.boundaries import FEWEST_RUNS, FEWEST_TASKS, LEVEL, Standard
from trysquare.stats.gaps import Gap, as_gap, is_withheld
from trysquare.stats.means import Sides
from trysquare.stats.resample import Values
from trysquare.stats.rule import Evidence
from trysquare.stats.sample import MAIN_COSTS, Measure, Sample

MAIN_SHARE = 0.7
"""The main cost gets this share of the error that is allowed on spend. Six tasks that agree just reach it."""
FEWEST_NUMBERS = 6
"""Fewer runs say too little of how a number varies for a margin to rest on them."""


def mean_gaps(sample: Sample, cell: str, standard: Standard) -> list[Gap]:
    """Return the cell's gaps in the mean on every measure. The established ones are its claims."""
    counted = {m: ways for m in (*sample.costs, *sample.outcomes) if (ways := counts(sample, cell, m))}
    withheld = is_withheld(sample, [(sample.verdict.reference, cell)])

    def gap(measure: Measure, share: float) -> Gap:
        level, sides = standard.boundary(share).level, counted[measure]
        found = _weigh(sides, level, withheld)
        alone = found.p if len(sides) == 1 else min(map(means.p_value, sides))
        return replace(
            as_gap(cell, measure, sides[0], found, withheld),
            p=1.0 if withheld else min(1.0, found.p * LEVEL / level),
            lead=alone < LEVEL and not (found.established or withheld),
            repetitions=standard.look or None,
        )

    found = {measure: gap(measure, 1) for measure in counted if measure == sample.criterion}
    spend, left = [measure for measure in counted if measure not in found], 1.0
    if main := next((m for name in MAIN_COSTS for m in spend if m.name == name), None):
        spend.remove(main)
        found[main] = gap(main, MAIN_SHARE if spend else 1)
        left = 1 if found[main].established else 1 - MAIN_SHARE  # A claim hands its share on.
    found |= {measure: gap(measure, left / len(spend)) for measure in spend}
    return [found[measure] for measure in counted]


def on_criterion(sample: Sample, cell: str, standard: Standard) -> Evidence | None:
    """Return the evidence behind the cell's gap on the criterion, with `p` not corrected."""
    if not (sample.criterion and (sides := counts(sample, cell, sample.criterion))):
        return None
    return _weigh(sides, standard.boundary().level, is_withheld(sample, [(sample.verdict.reference, cell)]))


def worst_loss(sample: Sample, gap: Gap, standard: Standard) -> float:
    """Return how much worse than the reference the cell may be on the criterion: its interval's bad end."""
    assert sample.criterion
    ends = [(gap.low, gap.high)]
    for sides in counts(sample, gap.cell, sample.criterion):
        fewest = FEWEST_TASKS if sides.paired else FEWEST_RUNS if sides.binary else FEWEST_NUMBERS
        if min(len(sides.reference), len(sides.cell)) < fewest:
            return math.inf
        if sides.paired:  # A few tasks that all gain show a gap, but not that no rare task is ruined.
            ends.append(means.interval(sides, standard.boundary().level))
    return max(high if sample.verdict.better == "lower" else -low for low, high in ends)


def counts(sample: Sample, cell: str, measure: Measure) -> list[Sides]:
    """Return each way to count the runs on which a claim must hold, or none if one has nothing to count.

    The first gives the size of the gap: what was paid for a cost, and for the criterion every run.
    """
    positions = [sample.valid.positions(name) for name in (sample.verdict.reference, cell)]
    at, is_cost = np.concatenate(positions), measure in sample.costs
    values, tasks = sample.valid.column(measure)[at], sample.task_numbers[at]
    kept = np.where(sample.is_kept[at], values, np.nan)
    known, left_out = values[~np.isnan(values)], np.isnan(kept)
    binary = not is_cost and bool(((known == 0) | (known == 1)).all())
    if left_out.all():
        return []
    if is_cost:
        paid = sample.paid(measure)[at]
        if np.isnan(paid).any():  # The runs that lack a figure are often the costliest: those cut short.
            return []
        ways = [paid] if np.array_equal(paid, kept) else [paid, kept]
        if left_out.any():
            costliest = np.zeros(tasks.max() + 1)
            np.maximum.at(costliest, tasks, paid)
            ways.append(np.where(left_out, costliest[tasks], paid))
    elif left_out.any():
        better = sample.verdict.better if measure == sample.criterion else None
        against = [np.where(left_out, value, kept) for value in _bad_values(known, binary, better)]
        ways = [*against, kept] if better else [kept, *against]
    else:
        ways = [kept]
    found = [_split(way, len(positions[0]), tasks if sample.tasks else None) for way in ways]
    if not all(len(side) for pair in found for side in pair):
        return []
    ratio = is_cost and all(side.mean() > 0 for pair in found for side in pair)
    return [Sides(*pair, bool(sample.tasks), binary, ratio) for pair in found]


def _bad_values(known: Values, binary: bool, better: str | None) -> list[float]:
    """Return what a run that was left out counts as. With no `better`, either end may be the bad one."""
    low, high = (0.0, 1.0) if binary else (float(known.min()), float(known.max()))
    if low == high:
        low, high = low - abs(low), high + abs(high)
    return {"higher": [low], "lower": [high], None: [low, high]}[better]


def _split(values: Values, references: int, tasks: np.ndarray | None) -> tuple[Values, Values]:
    """Return each side's values, or in a suite its means on the tasks where both sides have one."""
    known, sides = ~np.isnan(values), (slice(references), slice(references, None))
    first, second = (values[side][known[side]] for side in sides)
    if tasks is None:
        return first, second
    numbers = [tasks[side][known[side]] for side in sides]
    runs = np.array([np.bincount(own, minlength=tasks.max() + 1) for own in numbers])
    sums = [
        np.bincount(own, side, tasks.max() + 1) for own, side in zip(numbers, (first, second), strict=True)
    ]
    both = runs.all(axis=0)
    return sums[0][both] / runs[0][both], sums[1][both] / runs[1][both]


def _weigh(sides: list[Sides], level: float, withheld: bool) -> Evidence:
    found = means.weigh(sides, level)
    if withheld:
        return found._replace(low=min(found.low, 0.0), high=max(found.high, 0.0), established=False)
    return found
