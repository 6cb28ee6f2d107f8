"""Says which runs count, and what can be measured on them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from trysquare.archive.records import Attempt, Row
from trysquare.plan.drift import Drift, drift
from trysquare.spec.model import Verdict
from trysquare.stats.frame import column, frame, metric_names
from trysquare.stats.resample import Statistic, Values

COSTS = ("in", "out", "turns", "duration", "cost")
MAIN_COSTS = ("cost", "in", "duration")
"""The first of these that was reported says best what a run is paid with."""


class Measure(NamedTuple):
    name: str
    kind: Literal["rate", "median"]
    whole: bool = False
    """This is true for a cost that is only ever counted in whole units."""

    @property
    def statistic(self) -> Statistic:
        return "mean" if self.kind == "rate" else "median"


class Population:
    """A population holds some runs, which are read one cell and one measure at a time."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self.runs = runs
        self._positions = runs.groupby("cell", sort=False).indices
        self._columns: dict[str, Values] = {}
        self._by_task: dict[tuple[str, Statistic], pd.DataFrame] = {}

    def positions(self, cell: str) -> NDArray[np.int64]:
        return np.asarray(self._positions.get(cell, ()), np.int64)

    def size(self, cell: str) -> int:
        return len(self.positions(cell))

    def values(self, cell: str, measure: Measure) -> Values:
        """Return the cell's values in row order, without the runs that have none."""
        values: Values = self.column(measure)[self.positions(cell)] if self.size(cell) else np.empty(0)
        return values[~np.isnan(values)]

    def by_task(self, cell: str, measure: Measure, statistic: Statistic = "mean") -> Values:
        """Return the cell's mean or median on every task, which is NaN where it has no value."""
        if (key := (measure.name, statistic)) not in self._by_task:
            values = pd.Series(self.column(measure), index=self.runs.index)
            self._by_task[key] = (
                values.groupby([self.runs["task"], self.runs["cell"]]).agg(statistic).unstack()
            )
        table = self._by_task[key]
        return table[cell].to_numpy(float) if cell in table else np.full(len(table), np.nan)

    def column(self, measure: Measure) -> Values:
        if measure.name not in self._columns:
            self._columns[measure.name] = self.runs[measure.name].to_numpy(float, na_value=np.nan)
        return self._columns[measure.name]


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
        runs = frame(valid)
        kept = np.array([all(row.metrics.get(m) is True for m in verdict.validity) for row in valid], bool)
        self.valid = Population(runs)
        self.kept = self.valid if kept.all() else Population(runs[kept])
        self.is_kept = kept
        self.task_numbers, self.task_ids = pd.factorize(runs["task"].to_numpy(), use_na_sentinel=False)

        self.metrics: dict[str, Measure] = {}
        """These metrics, by name, are all booleans or all numbers. The others are not compared."""
        for metric in metric_names(valid, metrics):
            name = column(metric)
            if name in runs and runs[name].dtype != object:
                self.metrics[metric] = Measure(name, "rate" if runs[name].dtype == "boolean" else "median")
        known = {name: runs[name].dropna().to_numpy() for name in COSTS}
        self.costs = [Measure(name, "median", not (own % 1).any()) for name, own in known.items() if len(own)]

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
        return Population(self.valid.runs[["cell", "task"]].assign(kept=self.is_kept))

    @cached_property
    def wasted(self) -> pd.DataFrame:
        """Return the failed attempts that used anything, as a table. They add no time to their run."""
        used = [a for a in self.failed if a.usage and (a.usage.tokens or a.usage.cost)]
        return frame([Row(id=a.run.id, cell=a.run.cell, usage=a.usage, duration=0) for a in used])

    def paid(self, measure: Measure) -> Values:
        """Return what each valid run took with its failed attempts, or NaN if a part was not reported."""
        if measure.name not in self._paid:
            runs = self.valid.runs
            paid = reported(runs, measure.name)
            if self.failed:
                wasted = pd.Series(reported(self.wasted, measure.name))
                by_run = wasted.groupby(self.wasted["id"]).agg(lambda own: own.sum(skipna=False))
                paid = paid + by_run.reindex(runs["id"], fill_value=0).to_numpy(float)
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
        runs = self.valid.runs.assign(cell=self.valid.runs["cell"].map(sides))
        pooled.valid = Population(runs)
        pooled.kept = pooled.valid if self.is_kept.all() else Population(runs[self.is_kept])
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


def reported(runs: pd.DataFrame, cost: str) -> Values:
    """Return a cost of each run, or NaN if it lacks one. A price of zero on work that was done is none."""
    values: Values = runs[cost].to_numpy(float)
    if cost != "cost" or values.all():
        return values
    worked = (runs["in"] + runs["out"] > 0) | (runs["ending"] == "timeout")
    return np.where((values == 0) & worked, np.nan, values)
