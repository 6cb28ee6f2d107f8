"""Computes the gaps that are judged one by one: for the typical run, each task, and each axis value."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from trysquare.spec.model import Claim
from trysquare.stats.boundaries import CEILING, LEVEL
from trysquare.stats.means import Sides, weigh
from trysquare.stats.rule import Evidence, compare_pairs, holm
from trysquare.stats.sample import KEPT, Measure, Population, Sample

Contrast = Sequence[tuple[str, str]]
"""A contrast lists pairs of cells, the reference first, whose gaps are averaged."""


class Gap(Struct, frozen=True, omit_defaults=True):
    cell: str
    """This names the cell, or for a factor the axis value."""
    measure: str
    gap: float
    low: float
    high: float
    p: float
    established: bool
    kind: Literal["rate", "median", "mean", "ratio"]
    withheld: bool = False
    """The two sides are not comparable, so the gap cannot be established."""
    lead: bool = False
    """The gap in the mean stands out when taken alone, but is not claimed."""
    tasks: int | None = None
    """In a suite, both sides have a value on this many tasks."""
    task: str | None = None
    axis: str | None = None
    repetitions: int | None = None
    """With planned looks, the two sides are compared at this one."""
    wider: bool = False
    """The gap is claimed on these tasks, and would be for similar tasks too."""
    over: Claim | None = None
    """A gap in the mean, and its interval, are about these."""

    @property
    def null(self) -> float:
        """Return what the gap is when nothing differs."""
        return 1.0 if self.kind == "ratio" else 0.0

    @property
    def direction(self) -> Literal["higher", "lower"]:
        return "higher" if self.gap > self.null else "lower"


def typical_gaps(sample: Sample) -> list[Gap]:
    """Return the gaps in medians and rates between each cell and the reference, on a single task."""
    return adjusted(_to_reference(sample))


def task_gaps(sample: Sample) -> list[Gap]:
    """Return the gaps of each task as an experiment of its own."""
    own = [replace(gap, task=task) for task in sample.tasks for gap in _to_reference(sample.of_task(task))]
    return adjusted(own)


def factors(
    sample: Sample, axes: Mapping[str, Sequence[str]], grid: Mapping[str, Mapping[str, str]]
) -> list[Gap]:
    """Return main effects, over the pairs of cells that differ in one of the values that `grid` gives."""
    if sum(len(values) > 1 for values in axes.values()) < 2:
        return []  # They would repeat the gaps.
    cell_at = {frozenset(grid[cell].items()): cell for cell in sample.cells if grid.get(cell)}
    measures = [*filter(None, [sample.spend]), *sample.outcomes]
    found = []
    for axis, (baseline, *values) in axes.items():
        for value in values:
            contrast = [
                (cell_at[twin], cell)
                for cell in cell_at.values()
                if grid[cell][axis] == value
                and (twin := frozenset({**grid[cell], axis: baseline}.items())) in cell_at
            ]
            found += [replace(gap, axis=axis) for gap in contrast_gaps(sample, value, contrast, measures)]
    return adjusted(found)


def contrast_gaps(
    sample: Sample, name: str, contrast: Contrast, measures: Sequence[Measure], level: float = LEVEL
) -> list[Gap]:
    """Return a gap for each measure that both sides have values of, with `p` not yet adjusted."""
    withheld, found = bool(contrast) and is_withheld(sample, contrast), []
    for measure in measures if contrast else ():
        if sample.tasks:
            if sides := _by_task(sample.kept, contrast, measure, measure in sample.costs):
                found.append(as_gap(name, measure, sides, weigh([sides], level), withheld))
        elif evidence := _by_run(sample, sample.kept, contrast, measure, level):
            star = evidence.established and not withheld
            found.append(Gap(name, measure.name, *evidence[:4], star, measure.kind, withheld))
    return found


def as_gap(name: str, measure: Measure, sides: Sides, found: Evidence, withheld: bool) -> Gap:
    """Return the evidence on a gap in means in the form that reports give."""
    gap, low, high = found[:3]
    if sides.ratio:  # Two runs a side can give bounds that are too far out for a float.
        gap, low, high = [math.exp(x if abs(x - gap) < 14 else (x - gap) * math.inf) for x in found[:3]]
    kind: Literal["rate", "mean", "ratio"] = "ratio" if sides.ratio else "mean"
    kind = "rate" if measure.kind == "rate" else kind
    star, tasks = found.established and not withheld, len(sides.cell) if sides.paired else None
    return Gap(name, measure.name, gap, low, high, found.p, star, kind, withheld, tasks=tasks)


def is_withheld(sample: Sample, contrast: Contrast) -> bool:
    """Say whether the sides are not comparable: the provider may have drifted, or the populations differ."""
    return any(sample.drift(*pair) for pair in contrast) or shares_differ(sample, contrast)


def shares_differ(sample: Sample, contrast: Contrast) -> bool:
    """Say whether `validity` keeps different shares of the sides. A stricter level would withhold less."""
    if all(sample.kept.size(cell) == sample.valid.size(cell) for pair in contrast for cell in pair):
        return False
    parts = [contrast, *([pair] for pair in contrast)] if len(contrast) > 1 else [contrast]
    if sample.tasks:
        return any(
            (s := _by_task(sample.shares, part, KEPT)) and weigh([s], CEILING).established for part in parts
        )
    return any((e := _by_run(sample, sample.shares, part, KEPT, LEVEL)) and e.established for part in parts)


def _to_reference(sample: Sample) -> list[Gap]:
    reference, measures = sample.verdict.reference, [*sample.costs, *sample.outcomes]
    others = (cell for cell in sample.cells if cell != reference)
    return [gap for cell in others for gap in contrast_gaps(sample, cell, [(reference, cell)], measures)]


def _by_run(
    sample: Sample, runs: Population, contrast: Contrast, measure: Measure, level: float
) -> Evidence | None:
    pairs = [(runs.values(reference, measure), runs.values(cell, measure)) for reference, cell in contrast]
    if not (pairs := [pair for pair in pairs if all(map(len, pair))]):
        return None
    return compare_pairs(pairs, measure.statistic, sample.verdict.draws, sample.verdict.seed, level)


def _by_task(runs: Population, contrast: Contrast, measure: Measure, is_cost: bool = False) -> Sides | None:
    """Return each side's mean on each task, over the pairs in which both sides have a value on it."""
    means = np.array([[runs.by_task(name, measure) for name in pair] for pair in contrast])
    known = ~np.isnan(means).any(axis=1, keepdims=True)
    if not (tasks := known.any(axis=(0, 1))).any():
        return None
    reference, cell = np.where(known, means, 0).sum(axis=0)[:, tasks] / known.sum(axis=0)[:, tasks]
    return Sides(
        reference, cell, True, measure.kind == "rate", is_cost and min(reference.sum(), cell.sum()) > 0
    )


def adjusted(table: list[Gap]) -> list[Gap]:
    return [replace(gap, p=p) for gap, p in zip(table, holm([gap.p for gap in table]), strict=True)]
