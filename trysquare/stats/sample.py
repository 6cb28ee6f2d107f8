"""Which runs count, and what can be measured on them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from trysquare.archive.records import Row
from trysquare.spec.model import Verdict
from trysquare.stats.frame import column, frame, metric_names
from trysquare.stats.resample import Statistic, Values

COSTS = ("in", "out", "turns", "duration", "cost")


class Measure(NamedTuple):
    name: str
    kind: Literal["rate", "median"]
    whole: bool = False
    """A cost that is only ever counted in whole units."""

    @property
    def statistic(self) -> Statistic:
        return "mean" if self.kind == "rate" else "median"


class Population:
    """Some runs, read one cell and one measure at a time."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self.runs = runs
        self._positions = runs.groupby("cell", sort=False).indices
        self._columns: dict[str, Values] = {}
        self._by_task: dict[str, pd.DataFrame] = {}

    def size(self, cell: str) -> int:
        return len(self._positions.get(cell, ()))

    def values(self, cell: str, measure: Measure) -> Values:
        """In row order, without the runs that have no value."""
        if cell not in self._positions:
            return np.empty(0)
        values: Values = self._column(measure)[self._positions[cell]]
        return values[~np.isnan(values)]

    def by_task(self, cell: str, measure: Measure) -> "pd.Series[float]":
        """The rate or median on every task, missing where this cell has no value."""
        if measure.name not in self._by_task:
            values = pd.Series(self._column(measure), index=self.runs.index)
            groups = values.groupby([self.runs["task"], self.runs["cell"]])
            self._by_task[measure.name] = groups.agg(measure.statistic).unstack()
        table = self._by_task[measure.name]
        return table[cell] if cell in table else pd.Series(np.nan, index=table.index)

    def _column(self, measure: Measure) -> Values:
        if measure.name not in self._columns:
            self._columns[measure.name] = self.runs[measure.name].to_numpy(float, na_value=np.nan)
        return self._columns[measure.name]


class Sample:
    """A matrix's valid runs, before and after the validity filter."""

    def __init__(
        self, rows: Sequence[Row], verdict: Verdict, cells: Iterable[str] = (), metrics: Iterable[str] = ()
    ) -> None:
        """`cells` and `metrics` give the order; whatever else the rows hold comes after them."""
        self.rows, self.verdict = rows, verdict
        self._first: dict[int, Sample] = {}
        present = dict.fromkeys(row.cell for row in rows)
        self.cells = list(dict.fromkeys([*(cell for cell in cells if cell in present), *present]))
        self.tasks = list(dict.fromkeys(row.task for row in rows if row.task))

        valid = [row for row in rows if row.state == "valid"]
        runs = frame(valid)
        kept = np.array([all(row.metrics.get(m) is True for m in verdict.validity) for row in valid], bool)
        self.valid, self.kept = Population(runs), Population(runs[kept])
        self.shares = Population(runs[["cell", "task"]].assign(kept=kept))
        """Whether `validity` keeps each valid run, as the measure KEPT."""

        self.metrics: dict[str, Measure] = {}
        """By metric name: those that are all booleans or all numbers. The rest is diagnostic."""
        for metric in metric_names(valid, metrics):
            name = column(metric)
            if name in runs and runs[name].dtype != object:
                self.metrics[metric] = Measure(name, "rate" if runs[name].dtype == "boolean" else "median")
        reported = {name: runs[name].dropna() for name in COSTS}
        self.costs = [
            Measure(name, "median", bool((values % 1 == 0).all()))
            for name, values in reported.items()
            if len(values)
        ]

    @property
    def criterion(self) -> Measure | None:
        return self.metrics.get(self.verdict.criterion)

    @property
    def outcomes(self) -> list[Measure]:
        names = dict.fromkeys([self.verdict.criterion, *self.verdict.also])
        return [self.metrics[name] for name in names if name in self.metrics]

    @property
    def spend(self) -> Measure | None:
        """The one cost that best says what a run is paid with."""
        by_name = {measure.name: measure for measure in self.costs}
        found = [by_name[name] for name in ("cost", "in", "duration") if name in by_name]
        cells = [cell for cell in self.cells if self.kept.size(cell)]
        return next((m for m in found if all(len(self.kept.values(cell, m)) for cell in cells)), None)

    def first(self, count: int) -> "Sample":
        """Each cell's first runs, as a planned look saw them."""
        if count not in self._first:
            seen: Counter[str] = Counter()
            rows = []
            for row in self.rows:
                seen[row.cell] += 1
                if seen[row.cell] <= count:
                    rows.append(row)
            self._first[count] = Sample(rows, self.verdict, self.cells, self.metrics)
        return self._first[count]

    def of_task(self, task: str) -> "Sample":
        """That task's runs as an experiment of their own."""
        rows = [row for row in self.rows if row.task == task]
        alone = Sample(rows, self.verdict, self.cells, self.metrics)
        alone.tasks = []
        return alone


KEPT = Measure("kept", "rate")
