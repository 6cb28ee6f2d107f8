"""Every figure of one report, worked out once."""

from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures, Row, Stop
from trysquare.errors import Refusal, suggestion
from trysquare.measuring.plan import changed_inputs
from trysquare.report.text import quoted
from trysquare.spec.model import Experiment
from trysquare.stats import gaps, levels, looks, margin
from trysquare.stats.boundaries import FEWEST_TASKS, LEVEL, boundaries
from trysquare.stats.gaps import Gap
from trysquare.stats.sample import Sample

COST_NAMES = {
    "in": "tokens in",
    "out": "tokens out",
    "turns": "turns",
    "duration": "duration (s)",
    "cost": "cost",
}


class Limit(NamedTuple):
    """The true gaps that an inconclusive one leaves possible. Infinite where the runs are too few to say."""

    gap: Gap
    low: float
    high: float


def require_runs(measures: Measures, archive: Archive) -> None:
    if not any(row.attempts for row in measures.rows):
        raise archive.nothing_measured()


class Analysis:
    def __init__(
        self, experiment: Experiment, measures: Measures, archive: Archive, reference: str | None = None
    ) -> None:
        self.experiment, self.measures = experiment, measures
        self.paid = [entry for entry in archive.entries.values() if entry.run.id in measures.conditions]
        self.changed = changed_inputs(experiment, self.paid)
        self.looked_on = experiment.verdict
        """What the planned looks were taken on, whatever this report compares."""
        if record := archive.read_looks():
            frozen = {key: getattr(record, key) for key in ("criterion", "reference", "validity")}
            self.looked_on = replace(experiment.verdict, **frozen)
        self.verdict = replace(experiment.verdict, reference=reference or experiment.verdict.reference)
        self.sample = Sample(measures.rows, self.verdict, experiment.cells, experiment.metrics)
        self.require_cell(self.verdict.reference, "to take as the reference")
        self.others = [cell for cell in self.sample.cells if cell != self.verdict.reference]
        self.whole = {measure.name for measure in self.sample.costs if measure.whole}

    def require_cell(self, cell: str, purpose: str) -> None:
        if cell not in self.sample.cells:
            raise Refusal(
                f"The measures have no cell {cell!r} {purpose}. {suggestion(cell, self.sample.cells)}"
            )

    def behind(self, gap: Gap) -> Sample:
        """The runs that a gap was taken on."""
        return self.sample.first(gap.repetitions) if gap.repetitions else self.sample

    def share(self, gap: Gap, cell: str) -> str:
        """What the validity filter keeps of one side."""
        sample = self.behind(gap)
        return f"{sample.kept.size(cell)}/{sample.valid.size(cell)} runs of {quoted(cell)}"

    @cached_property
    def lapsed(self) -> list[Stop]:
        """The recorded stops that today's scores would not have led to."""
        then, rows = replace(self.experiment, verdict=self.looked_on), self.measures.rows
        return [
            stop
            for stop in self.measures.stops
            # While a side waits to be scored again, nothing can be said.
            if all(row.state == "valid" for row in rows if row.cell in (stop.cell, then.verdict.reference))
            and looks.verdict_at(then, rows, stop.cell, stop.repetitions) != stop.why
        ]

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        by_cell: dict[str, list[Row]] = {cell: [] for cell in self.sample.cells}
        for row in self.measures.rows:
            by_cell[row.cell].append(row)
        return by_cell

    @cached_property
    def scores(self) -> list[levels.CellScore]:
        return levels.scores(self.sample)

    @cached_property
    def task_scores(self) -> list[levels.CellScore]:
        return levels.task_scores(self.sample)

    @cached_property
    def costs(self) -> list[levels.Cost]:
        return levels.costs(self.sample)

    @cached_property
    def gaps(self) -> list[Gap]:
        if not self.measures.complete:
            return []
        planned = self.experiment.looks
        return looks.gaps(self.sample, planned, self.measures.stops) if planned else gaps.gaps(self.sample)

    @cached_property
    def limits(self) -> list[Limit]:
        """For each inconclusive gap on the criterion between like populations."""
        found = []
        for gap in self.gaps:
            sample = self.behind(gap)
            if (
                (measure := sample.criterion)
                and gap.measure == measure.name
                and not (gap.established or gap.withheld)
            ):
                level = boundaries(self.experiment.looks)[gap.repetitions].level if gap.repetitions else LEVEL
                low, high = margin.limits(sample, gap.cell, measure, level)
                # What the interval beside it allows is never said to be ruled out.
                low, high = min(low, gap.low), max(high, gap.high)
                found.append(Limit(gap, low, high))
        return found

    @property
    def few_tasks(self) -> bool:
        return 0 < len(self.sample.tasks) < FEWEST_TASKS

    @cached_property
    def task_gaps(self) -> list[Gap]:
        return gaps.task_gaps(self.sample) if self.measures.complete and self.few_tasks else []

    @cached_property
    def factors(self) -> list[Gap]:
        grid = {name: cell.axes for name, cell in self.experiment.cells.items()}
        if not self.measures.complete or self.experiment.looks:
            return []
        return gaps.factors(self.sample, self.experiment.axes, grid)
