"""Every figure of one report, worked out once."""

from functools import cached_property

from msgspec.structs import replace

from trysquare.archive.records import Measures, Row
from trysquare.errors import Refusal, suggestion
from trysquare.spec.model import Experiment
from trysquare.stats import gaps, levels
from trysquare.stats.gaps import Gap
from trysquare.stats.rule import FEWEST_TASKS
from trysquare.stats.sample import Sample

COST_NAMES = {
    "in": "tokens in",
    "out": "tokens out",
    "turns": "turns",
    "duration": "duration (s)",
    "cost": "cost",
}


class Analysis:
    def __init__(self, experiment: Experiment, measures: Measures, reference: str | None = None) -> None:
        self.experiment, self.measures = experiment, measures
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

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        by_cell: dict[str, list[Row]] = {cell: [] for cell in self.sample.cells}
        for row in self.measures.rows:
            by_cell[row.cell].append(row)
        return by_cell

    @cached_property
    def scores(self) -> list[levels.Score]:
        return levels.scores(self.sample)

    @cached_property
    def task_scores(self) -> list[levels.Score]:
        return levels.task_scores(self.sample)

    @cached_property
    def costs(self) -> list[levels.Cost]:
        return levels.costs(self.sample)

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps.gaps(self.sample) if self.measures.complete else []

    @property
    def few_tasks(self) -> bool:
        return 0 < len(self.sample.tasks) < FEWEST_TASKS

    @cached_property
    def task_gaps(self) -> list[Gap]:
        return gaps.task_gaps(self.sample) if self.measures.complete and self.few_tasks else []

    @cached_property
    def factors(self) -> list[Gap]:
        grid = {name: cell.axes for name, cell in self.experiment.cells.items()}
        return gaps.factors(self.sample, self.experiment.axes, grid) if self.measures.complete else []
