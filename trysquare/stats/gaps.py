"""Each cell against the reference, and each axis value against its baseline."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from trysquare.stats.boundaries import LEVEL
from trysquare.stats.resample import Values
from trysquare.stats.rule import Evidence, compare_pairs, compare_tasks, holm, without_noise
from trysquare.stats.sample import KEPT, Measure, Population, Sample

Contrast = Sequence[tuple[str, str]]
"""Pairs of cells, the reference first, whose gaps are averaged."""


class Gap(Struct, frozen=True, omit_defaults=True):
    cell: str
    """For a factor, the axis value."""
    measure: str
    gap: float
    low: float
    high: float
    p: float
    established: bool
    kind: Literal["rate", "median", "ratio"]
    withheld: bool = False
    """`validity` keeps different shares of the two sides' runs, so there can be no star."""
    tasks: int | None = None
    """In a suite, how many tasks both sides have a value on."""
    task: str | None = None
    axis: str | None = None
    repetitions: int | None = None
    """With planned looks, the one at which the two sides are compared."""

    @property
    def null(self) -> float:
        """What the gap is when nothing differs."""
        return 1.0 if self.kind == "ratio" else 0.0


def gaps(sample: Sample) -> list[Gap]:
    return adjusted(_to_reference(sample))


def task_gaps(sample: Sample) -> list[Gap]:
    """Each task as an experiment of its own."""
    own = [replace(gap, task=task) for task in sample.tasks for gap in _to_reference(sample.of_task(task))]
    return adjusted(own)


def factors(
    sample: Sample, axes: Mapping[str, Sequence[str]], grid: Mapping[str, Mapping[str, str]]
) -> list[Gap]:
    """Main effects, over the pairs of cells that differ in one value. `grid` gives each cell's values."""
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
    """One gap for each measure that both sides have values of, with `p` not yet adjusted."""
    if not contrast:
        return []
    withheld = _shares_differ(sample, contrast)
    found = []
    for measure in measures:
        ratio = _is_ratio(sample, measure)
        if not (evidence := _evidence(sample, sample.kept, contrast, measure, ratio, level)):
            continue
        gap, low, high = map(math.exp, evidence[:3]) if ratio else evidence[:3]
        kind: Literal["rate", "median", "ratio"] = "ratio" if ratio else measure.kind
        tasks = len(per_task(sample.kept, contrast, measure)) if sample.tasks else None
        star = evidence.established and not withheld
        found.append(Gap(name, measure.name, gap, low, high, evidence.p, star, kind, withheld, tasks))
    return found


def per_task(runs: Population, contrast: Contrast, measure: Measure, ratio: bool = False) -> Values:
    """The gap on each task that both sides have a value on; for a ratio, its logarithm."""
    columns = []
    for pair in contrast:
        reference, cell = (runs.by_task(name, measure).to_numpy() for name in pair)
        if ratio:
            reference, cell = np.log(reference), np.log(cell)
        columns.append(without_noise(cell - reference, np.abs(reference)))
    return pd.DataFrame(columns).mean().dropna().to_numpy()


def _to_reference(sample: Sample) -> list[Gap]:
    reference, measures = sample.verdict.reference, [*sample.costs, *sample.outcomes]
    others = (cell for cell in sample.cells if cell != reference)
    return [gap for cell in others for gap in contrast_gaps(sample, cell, [(reference, cell)], measures)]


def _is_ratio(sample: Sample, measure: Measure) -> bool:
    """A suite's costs, unless a zero leaves some task without one: dropping it would bias the rest."""
    if not sample.tasks or measure not in sample.costs:
        return False
    return not any((sample.kept.by_task(cell, measure).to_numpy() <= 0).any() for cell in sample.cells)


def _evidence(
    sample: Sample,
    runs: Population,
    contrast: Contrast,
    measure: Measure,
    ratio: bool = False,
    level: float = LEVEL,
) -> Evidence | None:
    draws, seed = sample.verdict.draws, sample.verdict.seed
    if sample.tasks:
        by_task = per_task(runs, contrast, measure, ratio)
        return compare_tasks(by_task, draws, seed) if len(by_task) else None
    pairs = [(runs.values(reference, measure), runs.values(cell, measure)) for reference, cell in contrast]
    pairs = [pair for pair in pairs if all(map(len, pair))]
    return compare_pairs(pairs, measure.statistic, draws, seed, level) if pairs else None


def _shares_differ(sample: Sample, contrast: Contrast) -> bool:
    """At the plain level even at a planned look: a stricter one would withhold fewer stars."""
    if all(sample.kept.size(cell) == sample.valid.size(cell) for pair in contrast for cell in pair):
        return False
    parts = [contrast, *([pair] for pair in contrast)] if len(contrast) > 1 else [contrast]
    return any((e := _evidence(sample, sample.shares, part, KEPT)) and e.established for part in parts)


def adjusted(table: list[Gap]) -> list[Gap]:
    return [replace(gap, p=p) for gap, p in zip(table, holm([gap.p for gap in table]), strict=True)]
