"""Every figure of one report, worked out once."""

from functools import cached_property

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures, Row
from trysquare.errors import Refusal, suggestion
from trysquare.report.text import quoted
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


def require_runs(measures: Measures, archive: Archive) -> None:
    if not any(row.attempts for row in measures.rows):
        raise Refusal(f"Nothing has been measured in {archive.folder}. Run the scenario, or check -o.")


class Analysis:
    def __init__(
        self, experiment: Experiment, measures: Measures, archive: Archive, reference: str | None = None
    ) -> None:
        self.experiment, self.measures = experiment, measures
        paid = (entry for entry in archive.entries.values() if entry.run.id in measures.conditions)
        self.ran = [(entry.run, entry.configuration.inputs) for entry in paid]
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

    def share(self, cell: str) -> str:
        """What the validity filter keeps."""
        return f"{self.sample.kept.size(cell)}/{self.sample.valid.size(cell)} runs of {quoted(cell)}"

    @cached_property
    def changed(self) -> list[str]:
        """The cells whose runs were made with other inputs than the scenario now gives them."""
        cells = self.experiment.cells
        declared = ((run, inputs) for run, inputs in self.ran if run.cell in cells)
        return sorted({run.cell for run, inputs in declared if inputs != self.experiment.inputs(run)})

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
