"""Computes where each cell stands by itself: its scores, its typical costs and what was paid for it."""

import numpy as np
import pandas as pd
from msgspec import Struct

from trysquare.stats.frame import frame
from trysquare.stats.resample import bounds, point, resample
from trysquare.stats.sample import Measure, Population, Sample, reported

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
    runs = sample.kept.runs.dropna(subset=[measure.name])
    groups = runs[measure.name].astype(float).groupby([runs["task"], runs["cell"]], sort=False)
    table = groups.agg(["count", measure.statistic, "sum"]).reset_index()
    return [
        CellScore(
            cell, measure.name, n, value, total / n, int(total) if measure.kind == "rate" else None, task
        )
        for task, cell, n, value, total in table.itertuples(index=False)
    ]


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
    tables = [sample.valid.runs]
    tables += [frame(others)] if others else []
    tables += [sample.wasted] if sample.failed else []
    names = [measure.name for measure in sample.costs]
    paid = pd.DataFrame({name: np.concatenate([reported(table, name) for table in tables]) for name in names})
    by_cell = paid.groupby(np.concatenate([table["cell"] for table in tables]), sort=False)
    totals, reports, found = by_cell.sum(), by_cell.count().to_numpy().tolist(), []
    for cell, sums, counts in zip(totals.index, totals.to_numpy().tolist(), reports, strict=True):
        runs = sum(row.state not in _NO_RESULT for row in sample.rows_of.get(cell, ()))
        size, divisors = len(by_cell.indices[cell]), (runs, solved(sample, cell))
        for name, total, known in zip(names, sums, counts, strict=True):
            mean, each = (total / n if n and known == size else None for n in divisors)
            found += [CellSpend(cell, name, runs, total, size - known, mean, each)] if known else []
    return found


def solved(sample: Sample, cell: str) -> int | None:
    """Count the kept runs that are on the criterion's good side, unless it is a number with no such side."""
    if not (measure := _pass_or_fail(sample)):
        return None
    return int((sample.kept.values(cell, measure) == (sample.verdict.better != "lower")).sum())


def unsolved_tasks(sample: Sample) -> list[str]:
    """Return the tasks of a suite that were judged on the criterion, and that no run of any cell passed."""
    if not (sample.tasks and (measure := _pass_or_fail(sample))):
        return []
    values = sample.valid.column(measure)
    judged = set(sample.task_ids[sample.task_numbers[~np.isnan(values)]])
    passed = set(sample.task_ids[sample.task_numbers[values == (sample.verdict.better != "lower")]])
    return [task for task in sample.tasks if task in judged and task not in passed]


def _pass_or_fail(sample: Sample) -> Measure | None:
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
            [drawn] = resample([values], "median", sample.verdict.draws, sample.verdict.seed)
            found.append(Cost(cell, measure.name, n, point(values, "median"), *bounds(drawn)))
    return found
