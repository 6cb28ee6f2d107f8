"""Works out every figure of one report, once."""

from functools import cached_property

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures, Stop
from trysquare.errors import Refusal, suggestion
from trysquare.plan.drift import Drift
from trysquare.plan.plan import changed_inputs
from trysquare.report.text import quoted
from trysquare.spec.model import Experiment
from trysquare.stats import claims, gaps, levels, looks
from trysquare.stats.boundaries import FEWEST_TASKS, Standard
from trysquare.stats.frame import column
from trysquare.stats.gaps import Gap
from trysquare.stats.sample import Sample

COST_NAMES = {
    "in": "tokens in",
    "out": "tokens out",
    "turns": "turns",
    "duration": "duration",
    "cost": "cost",
}
AXIS_NAMES = COST_NAMES | {"duration": "duration (s)"}


def require_runs(measures: Measures, archive: Archive) -> None:
    if not any(row.attempts for row in measures.rows):
        raise archive.nothing_measured()


class Analysis:
    def __init__(
        self, experiment: Experiment, measures: Measures, archive: Archive, reference: str | None = None
    ) -> None:
        self.experiment, self.measures = experiment, measures
        self.paid = [entry for entry in archive.runs.values() if entry.run.id in measures.conditions]
        self.changed = changed_inputs(experiment, self.paid)
        self.looked_on = experiment.verdict
        """The planned looks were taken on this verdict, whatever this report compares."""
        if record := archive.read_looks():
            frozen = {key: getattr(record, key) for key in ("criterion", "reference", "validity")}
            self.looked_on = replace(experiment.verdict, **frozen)
        self.verdict = replace(experiment.verdict, reference=reference or experiment.verdict.reference)
        self.sample = Sample(
            measures.rows, self.verdict, experiment.cells, experiment.metrics, measures.failed_attempts
        )
        self.require_cell(self.verdict.reference, "to take as the reference")
        self.others = [cell for cell in self.sample.cells if cell != self.verdict.reference]
        self.whole = {measure.name for measure in self.sample.costs if measure.whole}

    def require_cell(self, cell: str, purpose: str) -> None:
        if cell not in self.sample.cells:
            raise Refusal(
                f"The measures have no cell {cell!r} {purpose}. {suggestion(cell, self.sample.cells)}"
            )

    @cached_property
    def compared(self) -> dict[str, int]:
        """Return each cell that is compared with the reference, with its planned look or else 0."""
        if not self.measures.complete:
            return {}
        if planned := self.experiment.looks:
            return looks.compared_at(self.sample, planned, self.measures.stops)
        return dict.fromkeys(self.others, 0)

    def behind(self, cell: str) -> Sample:
        """Return the runs on which this cell is compared."""
        return self.sample.first(look) if (look := self.compared[cell]) else self.sample

    def standard(self, look: int | None) -> Standard:
        return Standard(len({*self.experiment.cells, *self.sample.cells}), self.experiment.looks, look or 0)

    def drift(self, cell: str) -> Drift | None:
        return self.behind(cell).drift(self.verdict.reference, cell)

    def share(self, compared: str, cell: str) -> str:
        """Say how many runs the validity filter keeps of one side of a comparison."""
        sample = self.behind(compared)
        return f"{sample.kept.size(cell)}/{sample.valid.size(cell)} runs of {quoted(cell)}"

    @cached_property
    def lapsed(self) -> list[Stop]:
        """Return the recorded stops that today's scores would not have led to."""
        then, rows = replace(self.experiment, verdict=self.looked_on), self.measures.rows
        return [
            stop
            for stop in self.measures.stops
            # While a side waits to be scored again, nothing can be said.
            if all(row.state == "valid" for row in rows if row.cell in (stop.cell, then.verdict.reference))
            and looks.verdict_at(then, rows, stop.cell, stop.repetitions) != stop.why
        ]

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
    def spend(self) -> list[levels.CellSpend]:
        return levels.spend(self.sample)

    @cached_property
    def means(self) -> list[Gap]:
        """Return the gaps in the mean, on which the finding rests."""
        return [
            gap
            for cell, look in self.compared.items()
            for gap in claims.mean_gaps(self.behind(cell), cell, self.standard(look))
        ]

    @cached_property
    def on_criterion(self) -> list[Gap]:
        return [gap for gap in self.means if gap.measure == column(self.verdict.criterion)]

    @cached_property
    def claims(self) -> list[Gap]:
        return [gap for gap in self.means if gap.established]

    @cached_property
    def gaps(self) -> list[Gap]:
        """Return the table of marks: the typical run on a single task, and the means in a suite."""
        if self.sample.tasks or not self.compared:
            return self.means
        if planned := self.experiment.looks:
            return looks.typical_gaps(self.sample, planned, self.compared)
        return gaps.typical_gaps(self.sample)

    @cached_property
    def stars(self) -> dict[tuple[str, str], str]:
        """Return the direction of each star in the table of marks, by cell and measure."""
        return {(gap.cell, gap.measure): gap.direction for gap in self.gaps if gap.established}

    def standing(self, gap: Gap) -> str:
        """Say in a word or two what the finding makes of a gap in the mean."""
        if gap.established:
            better = self.verdict.better if gap.measure == column(self.verdict.criterion) else None
            return gap.direction if not better else "better" if gap.direction == better else "worse"
        if gap.withheld:
            return "not comparable"
        starred = self.stars.get((gap.cell, gap.measure)) == gap.direction
        return "lead" if gap.lead or starred else "inconclusive"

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
