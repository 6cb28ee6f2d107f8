"""Computes where each cell stands by itself: its scores, its typical costs and what was paid for it."""

import math

import numpy as np
from msgspec import Struct

from trysquare.stats.frame import columns
from trysquare.stats.resample import bounds, median_bounds, point, resample
from trysquare.stats.sample import Measure, Population, Sample, groups, reported, typical

_NO_RESULT = ("empty", "missing")


class CellScore(Struct, frozen=True, omit_defaults=True):
    cell: str
    metric: str
    n: int
    value: float
    """This is the rate as a fraction, or the median of a number."""
    mean: float
    passed: int | None = None
    task: str | None = None


class Cost(Struct, frozen=True):
    cell: str
    measure: str
    n: int
    median: float
    low: float
    high: float


class CellSpend(Struct, frozen=True):
    """Holds what a cell took of one cost, failed attempts and the runs that were left out included."""

    cell: str
    measure: str
    runs: int
    total: float
    unreported: int
    """This many runs and attempts lack the figure. If any do, the total is too low and nothing is derived."""
    mean: float | None
    per_solved: float | None


def score(runs: Population, cell: str, measure: Measure) -> CellScore | None:
    values = runs.values(cell, measure)
    if not len(values):
        return None
    passed = int(values.sum()) if measure.kind == "rate" else None
    return CellScore(
        cell, measure.name, len(values), point(values, measure.statistic), float(values.mean()), passed
    )


def scores(sample: Sample) -> list[CellScore]:
    """Return each cell's scores before the validity filter, and in a suite over all its tasks."""
    found = (score(sample.valid, cell, m) for cell in sample.cells for m in sample.metrics.values())
    return list(filter(None, found))


def task_scores(sample: Sample) -> list[CellScore]:
    """Return the criterion on each task, over the runs that the validity filter keeps."""
    if not (sample.tasks and (measure := sample.criterion)):
        return []
    runs, values, found = sample.kept.runs, sample.kept.column(measure), []
    known = ~np.isnan(values)
    judged = values[known].tolist()
    for (task, cell), at in groups(zip(runs["task"][known], runs["cell"][known], strict=True)).items():
        own = [judged[position] for position in at]
        value, mean = typical(own, measure.statistic), typical(own, "mean")
        passed = int(sum(own)) if measure.kind == "rate" else None
        found.append(CellScore(cell, measure.name, len(own), value, mean, passed, task))
    return [score for score in found if score.task is not None]


def spend(sample: Sample) -> list[CellSpend]:
    """Return what each cell took in all, for each run that has a result, and for each solved task."""
    if not sample.costs:
        return []
    recorded = {attempt.run.id for attempt in sample.failed}
    others = [
        row
        for row in sample.rows
        if row.state != "valid" and row.usage and (row.state not in _NO_RESULT or row.id not in recorded)
    ]
    tables, found = [sample.valid.runs, columns(others), sample.wasted], []
    paid = {m.name: np.concatenate([reported(table, m.name) for table in tables]) for m in sample.costs}
    for cell, at in groups(np.concatenate([table["cell"] for table in tables])).items():
        runs = sum(row.state not in _NO_RESULT for row in sample.rows_of.get(cell, ()))
        divisors = (runs, solved(sample, cell))
        for name, values in paid.items():
            if known := [value for value in values[at].tolist() if not math.isnan(value)]:
                total, unreported = math.fsum(known), len(at) - len(known)
                mean, each = (total / n if n and not unreported else None for n in divisors)
                found.append(CellSpend(cell, name, runs, total, unreported, mean, each))
    return found


def solved(sample: Sample, cell: str) -> int | None:
    """Count the kept runs that are on the criterion's good side, unless it is a number with no such side."""
    if not (measure := pass_or_fail(sample)):
        return None
    return int((sample.kept.values(cell, measure) == (sample.verdict.better != "lower")).sum())


def unsolved_tasks(sample: Sample) -> list[str]:
    """Return the tasks of a suite that were judged on the criterion, and that no run of any cell passed."""
    if not (sample.tasks and (measure := pass_or_fail(sample))):
        return []
    values = sample.valid.column(measure)
    judged = set(sample.task_ids[sample.task_numbers[~np.isnan(values)]])
    passed = set(sample.task_ids[sample.task_numbers[values == (sample.verdict.better != "lower")]])
    return [task for task in sample.tasks if task in judged and task not in passed]


def pass_or_fail(sample: Sample) -> Measure | None:
    """Return the criterion, if it is only ever 0 or 1."""
    if not (measure := sample.criterion):
        return None
    values = sample.valid.column(measure)
    return measure if ((values == 0) | (values == 1) | np.isnan(values)).all() else None


def costs(sample: Sample) -> list[Cost]:
    """Return the median of each cost with its interval, over the runs that the validity filter keeps."""
    found = []
    for cell in sample.cells:
        for measure in sample.costs:
            values = sample.kept.values(cell, measure)
            if measure.name == "turns" or not (n := len(values)):
                continue
            if sample.tasks:  # Runs of one task are alike, so the task is the unit here too.
                values = sample.kept.by_task(cell, measure, "median")
                values = values[~np.isnan(values)]
                ends = median_bounds(values)
            else:
                [drawn] = resample([values], "median", sample.verdict.draws, sample.verdict.seed)
                ends = bounds(drawn)
            found.append(Cost(cell, measure.name, n, point(values, "median"), *ends))
    return found
