"""States the rule of the verdict, which the finding, the gate and the planned looks all apply.

A claim is about a mean. It is made when the gap's interval, at the level of its `Standard`, excludes
zero on the runs that are kept and with the others counted against their cell, and the sides are comparable.

Spend is only ever about the tasks that were run, with no run costlier than the costliest seen. A cost has no
upper limit, and in real trials one run can outweigh all the others, so no interval could promise more.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from trysquare.stats import means
from trysquare.stats.boundaries import LEVEL, MAIN_SHARE, Standard
from trysquare.stats.gaps import Gap, as_gap, is_withheld
from trysquare.stats.means import Sides
from trysquare.stats.resample import Values
from trysquare.stats.rule import Evidence, without_noise
from trysquare.stats.sample import COSTS, MAIN_COSTS, PRICE, Measure, Sample
from trysquare.stats.within_tasks import Within


def mean_gaps(sample: Sample, cell: str, standard: Standard) -> list[Gap]:
    """Return the cell's gaps in the mean on every measure. The established ones are its claims."""
    counted = {m: ways for m in (*sample.costs, *sample.outcomes) if (ways := counts(sample, cell, m))}
    withheld = is_withheld(sample, [(sample.verdict.reference, cell)])

    def gap(measure: Measure, share: float) -> Gap:
        level, sides = standard.boundary(share).level, counted[measure]
        found = _weigh(sides, level, withheld)
        alone = found.p if len(sides) == 1 else min(map(means.p_value, sides))
        may_reach = bool(sample.tasks) and measure.name not in COSTS
        may_be_wider = may_reach and found.established and bool(sides[0].within)
        return replace(
            as_gap(cell, measure, sides[0], found, withheld),
            p=1.0 if withheld else min(1.0, found.p * LEVEL / level),
            lead=alone < LEVEL and not (found.established or withheld),
            repetitions=standard.look or None,
            wider=may_be_wider and _holds_on_similar_tasks(sides, level),
            over=sample.verdict.claim if may_reach else "these_tasks",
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


def worst_loss(sample: Sample, cell: str, found: Gap | Evidence, standard: Standard) -> float:
    """Return how much worse than the reference the cell may be on the criterion: its interval's bad end."""
    assert sample.criterion
    ways = counts(sample, cell, sample.criterion)
    ends = [(found.low, found.high), *_strict_ends(ways, standard.boundary().level)]
    return max(high if sample.verdict.better == "lower" else -low for low, high in ends)


def price_ratio(gaps: Iterable[Gap], cell: str) -> Gap | None:
    """Return the cell's price over the reference's, if every run has one."""
    return next((g for g in gaps if (g.cell, g.measure, g.kind) == (cell, PRICE.name, "ratio")), None)


def worst_ratio(sample: Sample, gap: Gap, standard: Standard) -> float:
    """Return how many times the reference's price the cell may cost, held to the same care as a loss."""
    ways, level = counts(sample, gap.cell, PRICE), standard.boundary(MAIN_SHARE).level
    highs = [high for _, high in _strict_ends(ways, level)]
    return max([gap.high, *(math.exp(high) if high < 14 else math.inf for high in highs)])


def _strict_ends(ways: Sequence[Sides], level: float) -> list[tuple[float, float]]:
    """Return what else must be within a limit: a few tasks that all gain do not show that none is ruined."""
    found = [(sides, means.bounds(sides, level)) for sides in ways]
    return [ends for sides, ends in found if sides.paired or math.isinf(ends[0])]


def main_tasks(sides: Sides) -> list[str]:
    """Return the one or two tasks of a suite that make up most of the gap, if so few stand out."""
    parts = sides.by_task * np.sign(sides.gap)
    order = np.argsort(-parts, kind="stable")
    for count in (1, 2):
        top, rest = parts[order[:count]], parts[order[count:]]
        if len(rest) > count and min(top.sum() - rest.sum(), top[-1] - rest[0]) > 1e-9 * top[0]:
            return [sides.tasks[task] for task in order[:count]]
    return []


def counts(sample: Sample, cell: str, measure: Measure) -> list[Sides]:
    """Return each way to count the runs on which a claim must hold, or none if one has nothing to count.

    The first gives the size of the gap: what was paid for a cost, and for the criterion every run.
    """
    positions = [sample.valid.positions(name) for name in (sample.verdict.reference, cell)]
    at, is_cost = np.concatenate(positions), measure.name in COSTS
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
    names = sample.task_ids if sample.tasks else None
    these = sample.verdict.claim == "these_tasks"
    found = [_split(way, len(positions[0]), tasks, names, these) for way in ways]
    if not all(len(sides.reference) and len(sides.cell) for sides in found):
        return []
    ratio = is_cost and all(side.mean() > 0 for sides in found for side in (sides.reference, sides.cell))
    return [sides._replace(binary=binary, ratio=ratio) for sides in found]


def _bad_values(known: Values, binary: bool, better: str | None) -> list[float]:
    """Return what a run that was left out counts as. With no `better`, either end may be the bad one."""
    low, high = (0.0, 1.0) if binary else (float(known.min()), float(known.max()))
    if low == high:
        low, high = low - abs(low), high + abs(high)
    return {"higher": [low], "lower": [high], None: [low, high]}[better]


def _split(values: Values, references: int, tasks: np.ndarray, ids: np.ndarray | None, these: bool) -> Sides:
    """Return each side's values, or in a suite its means on the tasks where both sides have one."""
    known = ~np.isnan(values)
    if ids is None:
        return Sides(values[:references][known[:references]], values[references:][known[references:]])
    places, values = (tasks + len(ids) * (np.arange(len(tasks)) >= references))[known], values[known]
    runs = np.bincount(places, minlength=2 * len(ids))
    own = np.bincount(places, values, len(runs)) / runs.clip(1)
    both, within = runs.reshape(2, -1).all(axis=0), None
    if these:
        squares = np.bincount(places, without_noise(values - own[places], np.abs(values)) ** 2, len(runs))
        within = Within(runs.reshape(2, -1)[:, both], squares.astype(float).reshape(2, -1)[:, both])
    reference, cell = own.reshape(2, -1)[:, both]
    return Sides(reference, cell, paired=True, within=within, tasks=ids[both].tolist())


def _holds_on_similar_tasks(counted: Sequence[Sides], level: float) -> bool:
    return means.weigh([sides._replace(within=None) for sides in counted], level).established


def _weigh(sides: list[Sides], level: float, withheld: bool) -> Evidence:
    found = means.weigh(sides, level)
    if withheld:
        return found._replace(low=min(found.low, 0.0), high=max(found.high, 0.0), established=False)
    return found
