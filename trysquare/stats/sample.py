"""Says which runs count, and what can be measured on them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from trysquare.archive.records import Attempt, Row
from trysquare.plan.drift import Drift, drift
from trysquare.spec.model import Verdict
from trysquare.stats.frame import Columns, Kind, column, columns, kind, metric_names
from trysquare.stats.resample import Statistic, Values

COSTS = ("in", "out", "turns", "duration", "cost")
MAIN_COSTS = ("cost", "in", "duration")
"""The first of these that was reported says best what a run is paid with."""


class Measure(NamedTuple):
    name: str
    kind: Kind
    whole: bool = False
    """This is true for a cost that is only ever counted in whole units."""

    @property
    def statistic(self) -> Statistic:
        return "mean" if self.kind == "rate" else "median"


class Population:
    """A population holds some runs, which are read one cell and one measure at a time."""

    def __init__(self, runs: Columns) -> None:
        self.runs = runs
        self._positions = {cell: np.array(at) for cell, at in groups(runs["cell"]).items()}

    def where(self, kept: NDArray[np.bool_]) -> "Population":
        return self if kept.all() else Population({name: own[kept] for name, own in self.runs.items()})

    def positions(self, cell: str) -> NDArray[np.int64]:
        return np.asarray(self._positions.get(cell, ()), np.int64)

    def size(self, cell: str) -> int:
        return len(self.positions(cell))

    def values(self, cell: str, measure: Measure) -> Values:
        """Return the cell's values in row order, without the runs that have none."""
        values: Values = self.column(measure)[self.positions(cell)] if self.size(cell) else np.empty(0)
        return values[~np.isnan(values)]

    def on_tasks(self, cell: str, measure: Measure) -> dict[str, list[float]]:
        """Return the cell's values on each task on which it has any."""
        at = self.positions(cell)
        at = at[~np.isnan(self.column(measure)[at])]
        found = defaultdict(list)
        for task, value in zip(self.runs["task"][at], self.column(measure)[at].tolist(), strict=True):
            found[task].append(value)
        return found

    def by_task(self, cell: str, measure: Measure, statistic: Statistic = "mean") -> Values:
        """Return the cell's mean or median on every task, which is NaN where it has no value."""
        own = self.on_tasks(cell, measure)
        return np.array([typical(own[task], statistic) if task in own else np.nan for task in self._tasks])

    def column(self, measure: Measure) -> Values:
        return self.runs[measure.name]

    @cached_property
    def _tasks(self) -> list[str]:
        return sorted(set(self.runs["task"]) - {None})


class Sample:
    """A sample holds a matrix's valid runs, before and after the validity filter."""

    def __init__(
        self,
        rows: Sequence[Row],
        verdict: Verdict,
        cells: Iterable[str] = (),
        metrics: Iterable[str] = (),
        failed: Sequence[Attempt] = (),
    ) -> None:
        """Take the order from `cells` and `metrics`; whatever else the rows hold comes after them."""
        self.rows, self.verdict, self.failed = rows, verdict, failed
        self._paid: dict[str, Values] = {}
        self._drifts: dict[tuple[str, str], Drift | None] = {}
        self._first: dict[int, Sample] = {}
        present = dict.fromkeys(row.cell for row in rows)
        self.cells = list(dict.fromkeys([*(cell for cell in cells if cell in present), *present]))
        self.tasks = list(dict.fromkeys(row.task for row in rows if row.task))
        self.rows_of: dict[str, list[Row]] = {cell: [] for cell in self.cells}
        for row in rows:
            self.rows_of[row.cell].append(row)

        valid = [row for row in rows if row.state == "valid"]
        runs = columns(valid)
        self.metrics: dict[str, Measure] = {}
        """These metrics, by name, are all booleans or all numbers. The others are not compared."""
        for metric in metric_names(valid, metrics):
            if found := kind(values := [row.metrics.get(metric) for row in valid]):
                self.metrics[metric] = Measure(column(metric), found)
                runs[column(metric)] = np.array(values, float)
        known = {name: runs[name][~np.isnan(runs[name])] for name in COSTS}
        self.costs = [Measure(name, "median", not (own % 1).any()) for name, own in known.items() if len(own)]

        kept = np.array([all(row.metrics.get(m) is True for m in verdict.validity) for row in valid], bool)
        self.valid = Population(runs)
        self.kept, self.is_kept = self.valid.where(kept), kept
        numbers = {task: number for number, task in enumerate(dict.fromkeys(runs["task"]))}
        self.task_numbers = np.array([numbers[task] for task in runs["task"]], np.int64)
        self.task_ids = np.array(list(numbers), object)

    @property
    def criterion(self) -> Measure | None:
        return self.metrics.get(self.verdict.criterion)

    @property
    def outcomes(self) -> list[Measure]:
        names = dict.fromkeys([self.verdict.criterion, *self.verdict.also])
        return [self.metrics[name] for name in names if name in self.metrics]

    @property
    def spend(self) -> Measure | None:
        """Return the first of the main costs that every cell reported."""
        by_name = {measure.name: measure for measure in self.costs}
        found = [by_name[name] for name in MAIN_COSTS if name in by_name]
        cells = [cell for cell in self.cells if self.kept.size(cell)]
        return next((m for m in found if all(len(self.kept.values(cell, m)) for cell in cells)), None)

    @cached_property
    def shares(self) -> Population:
        """Return whether `validity` keeps each valid run, as the measure KEPT."""
        return Population(self.valid.runs | {KEPT.name: self.is_kept.astype(float)})

    @cached_property
    def wasted(self) -> Columns:
        """Return the failed attempts that used anything. They add no time to their run."""
        used = [a for a in self.failed if a.usage and (a.usage.tokens or a.usage.cost)]
        return columns([Row(id=a.run.id, cell=a.run.cell, usage=a.usage, duration=0) for a in used])

    def paid(self, measure: Measure) -> Values:
        """Return what each valid run took with its failed attempts, or NaN if a part was not reported."""
        if measure.name not in self._paid:
            runs = self.valid.runs
            paid = reported(runs, measure.name)
            if self.failed:
                wasted, of_run = reported(self.wasted, measure.name), groups(self.wasted["id"])
                paid = paid + [wasted[of_run[run]].sum() if run in of_run else 0 for run in runs["id"]]
            self._paid[measure.name] = paid
        return self._paid[measure.name]

    def drift(self, reference: str, cell: str) -> Drift | None:
        if (reference, cell) not in self._drifts:
            own, theirs = (self.rows_of.get(name, []) for name in (cell, reference))
            self._drifts[reference, cell] = drift(own, theirs)
        return self._drifts[reference, cell]

    def first(self, count: int) -> "Sample":
        """Return each cell's first runs, as a planned look saw them."""
        if count not in self._first:
            seen: Counter[str] = Counter()
            rows = []
            for row in self.rows:
                seen[row.cell] += 1
                if seen[row.cell] <= count:
                    rows.append(row)
            self._first[count] = self.only(rows)
        return self._first[count]

    def only(self, rows: Sequence[Row]) -> "Sample":
        """Return a sample of just these runs."""
        return Sample(rows, self.verdict, self.cells, self.metrics, self.failed)

    def pooled(self, sides: Mapping[str, str], reference: str) -> "Sample":
        """Return the same runs, with each cell under the name of its side. Other cells belong to none."""
        pooled = copy(self)
        pooled.verdict, pooled.cells = replace(self.verdict, reference=reference), sorted({*sides.values()})
        pooled.rows_of = {side: [r for r in self.rows if sides.get(r.cell) == side] for side in pooled.cells}
        named = np.array([sides.get(cell) for cell in self.valid.runs["cell"]], object)
        pooled.valid = Population(self.valid.runs | {"cell": named})
        pooled.kept = pooled.valid.where(self.is_kept)
        pooled._drifts, pooled._first = {}, {}
        vars(pooled).pop("shares", None)
        return pooled

    def of_task(self, task: str) -> "Sample":
        """Return that task's runs as an experiment of their own."""
        rows = [row for row in self.rows if row.task == task]
        alone = Sample(rows, self.verdict, self.cells, self.metrics)
        alone.tasks = []
        return alone


KEPT = Measure("kept", "rate")
PRICE = Measure("cost", "median")


def groups(keys: Iterable[Any]) -> dict[Any, list[int]]:
    """Return the positions of each key, in the order in which the keys first come."""
    found = defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return found


def typical(values: list[float], statistic: Statistic) -> float:
    return median(values) if statistic == "median" else math.fsum(values) / len(values)


def reported(runs: Columns, cost: str) -> Values:
    """Return a cost of each run, or NaN if it lacks one. A price of zero on work that was done is none."""
    values: Values = runs[cost]
    if cost != "cost" or values.all():
        return values
    worked = (runs["in"] + runs["out"] > 0) | (runs["ending"] == "timeout")
    return np.where((values == 0) & worked, np.nan, values)
