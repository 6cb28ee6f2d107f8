"""Works out every figure of one report, once."""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures, Stop
from trysquare.archive.scenario import Scenario
from trysquare.errors import Refusal, suggestion
from trysquare.plan.changes import changed_inputs
from trysquare.plan.drift import Drift
from trysquare.plan.early_stopping import FROZEN
from trysquare.report.text import quoted
from trysquare.spec.model import Claim, Experiment
from trysquare.stats import claims, gaps, levels, looks
from trysquare.stats.boundaries import FEWEST_TASKS, Standard
from trysquare.stats.frame import column
from trysquare.stats.gaps import Gap
from trysquare.stats.sample import Sample
from trysquare.stats.sections import SectionEffect, effects, ranked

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


def task_titles(experiment: Experiment) -> dict[str, str]:
    """Return the tasks' titles by id. One that another task goes by too is followed by the id."""
    tasks = experiment.tasks.values()
    uses = Counter(task.title or task.id for task in tasks)
    return {t.id: t.title if uses[t.title] == 1 else f"{t.title} ({t.id})" for t in tasks if t.title}


class Analysis:
    def __init__(
        self, experiment: Experiment, measures: Measures, archive: Archive, reference: str | None = None
    ) -> None:
        self.experiment, self.measures, self.archive = experiment, measures, archive
        self.paid = [entry for entry in archive.runs.values() if entry.run.id in measures.conditions]
        self.changed = changed_inputs(experiment, self.paid)
        self.looked_on = experiment.verdict
        """The planned looks were taken on this verdict, whatever this report compares."""
        if record := archive.read_looks():
            frozen = {key: getattr(record, key) for key in FROZEN if key != "better" or record.margin}
            self.looked_on = replace(experiment.verdict, **frozen)
        self.verdict = replace(experiment.verdict, reference=reference or experiment.verdict.reference)
        self.sample = Sample(
            measures.rows, self.verdict, experiment.cells, experiment.metrics, measures.failed_attempts
        )
        self.require_cell(self.verdict.reference, "to take as the reference")
        self.others = [cell for cell in self.sample.cells if cell != self.verdict.reference]
        self.whole = {measure.name for measure in self.sample.costs if measure.whole}
        self.titles = task_titles(experiment)
        self._behind: dict[str, Sample] = {}

    @cached_property
    def scenario(self) -> Scenario | None:
        return self.archive.read_scenario()

    def title(self, task: str) -> str:
        return self.titles.get(task, task)

    @property
    def over(self) -> Claim:
        """Return what the claims are about. A single task's runs can speak of no other task."""
        return self.verdict.claim if self.sample.tasks else "these_tasks"

    @property
    def on_these_tasks(self) -> str:
        """Return the words that end a sentence which holds for this suite alone, or else nothing."""
        count = len(self.sample.tasks)
        if not count or self.over != "these_tasks":
            return ""
        return f", on these {count} tasks" if count > 1 else ", on this task"

    def require_cell(self, cell: str, purpose: str) -> None:
        if cell not in self.sample.cells:
            raise Refusal(
                f"The measures have no cell {cell!r} {purpose}. {suggestion(cell, self.sample.cells)}"
            )

    @cached_property
    def compared(self) -> dict[str, int]:
        """Return each cell that is compared with the reference, with its planned look or else 0."""
        if not self.measures.complete or self.verdict.sections:
            return {}
        if planned := self.experiment.looks:
            return looks.compared_at(self.sample, planned, self.measures.stops)
        return dict.fromkeys(self.others, 0)

    def behind(self, cell: str) -> Sample:
        """Return the runs on which this cell is compared."""
        if not (look := self.compared[cell]):
            return self.sample
        if not self.sample.tasks:
            return self.sample.first(look)
        if cell not in self._behind:
            seen = looks.seen_at(self.sample.rows, self.verdict.reference, cell, look)
            self._behind[cell] = self.sample.only(seen)
        return self._behind[cell]

    def repetitions_run(self, cell: str) -> tuple[int, int]:
        """Return the fewest and the most runs that a task has of this cell, as it is compared."""
        made = Counter(row.task for row in self.behind(cell).rows_of[cell]).values()
        return min(made), max(made)

    def standard(self, look: int | None) -> Standard:
        cells = len({*self.experiment.cells, *self.sample.cells})
        return Standard(cells, self.experiment.looks, look or 0, self.experiment.is_suite)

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
            if (taken := looks.take(then, rows, stop.cell, stop.repetitions)) and taken.why != stop.why
        ]

    @cached_property
    def sections(self) -> list[SectionEffect]:
        if not (self.measures.complete and self.verdict.sections):
            return []
        return ranked(effects(self.sample, list(self.experiment.cells)))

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

    def worst_loss(self, gap: Gap) -> float:
        return claims.worst_loss(self.behind(gap.cell), gap.cell, gap, self.standard(gap.repetitions))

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
        return 0 < len(self.sample.tasks) < FEWEST_TASKS and self.over == "similar_tasks"

    @cached_property
    def task_gaps(self) -> list[Gap]:
        return (
            gaps.task_gaps(self.sample)
            if self.compared and self.few_tasks and not self.experiment.looks
            else []
        )

    @cached_property
    def factors(self) -> list[Gap]:
        grid = {name: cell.axes for name, cell in self.experiment.cells.items()}
        if not self.measures.complete or self.experiment.looks:
            return []
        return gaps.factors(self.sample, self.experiment.axes, grid)
