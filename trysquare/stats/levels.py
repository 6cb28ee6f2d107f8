"""Where each cell stands by itself: its scores and its costs."""

import numpy as np
from msgspec import Struct

from trysquare.stats.resample import bounds, point, resample
from trysquare.stats.sample import Measure, Population, Sample


class CellScore(Struct, frozen=True, omit_defaults=True):
    cell: str
    metric: str
    n: int
    value: float
    """A rate as a fraction, or a median."""
    passed: int | None = None
    task: str | None = None


class Cost(Struct, frozen=True):
    cell: str
    measure: str
    n: int
    median: float
    low: float
    high: float


def score(runs: Population, cell: str, measure: Measure) -> CellScore | None:
    values = runs.values(cell, measure)
    if not len(values):
        return None
    passed = int(values.sum()) if measure.kind == "rate" else None
    return CellScore(cell, measure.name, len(values), point(values, measure.statistic), passed)


def scores(sample: Sample) -> list[CellScore]:
    """Before the validity filter. In a suite, totals over the tasks."""
    found = (score(sample.valid, cell, m) for cell in sample.cells for m in sample.metrics.values())
    return list(filter(None, found))


def task_scores(sample: Sample) -> list[CellScore]:
    """The criterion on each task, over the runs that the gaps come from."""
    if not (sample.tasks and (measure := sample.criterion)):
        return []
    runs = sample.kept.runs.dropna(subset=[measure.name])
    groups = runs[measure.name].astype(float).groupby([runs["task"], runs["cell"]], sort=False)
    table = groups.agg(["count", measure.statistic, "sum"]).reset_index()
    return [
        CellScore(cell, measure.name, n, value, int(total) if measure.kind == "rate" else None, task)
        for task, cell, n, value, total in table.itertuples(index=False)
    ]


def costs(sample: Sample) -> list[Cost]:
    found = []
    for cell in sample.cells:
        for measure in sample.costs:
            values = sample.kept.values(cell, measure)
            if measure.name == "turns" or not (n := len(values)):
                continue
            if sample.tasks:  # Runs of one task are alike, so the task is the unit here too.
                values = sample.kept.by_task(cell, measure).dropna().to_numpy().astype(np.float64)
            [drawn] = resample([values], "median", sample.verdict.draws, sample.verdict.seed)
            found.append(Cost(cell, measure.name, n, point(values, "median"), *bounds(drawn)))
    return found
