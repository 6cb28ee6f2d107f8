"""Describes the design and how the criterion behaves, as known before the runs. This loads no numpy."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from trysquare.archive.records import Row
from trysquare.spec.looks import usual_looks
from trysquare.spec.model import Experiment, Verdict
from trysquare.stats.boundaries import Look, Standard

USUAL_LIKENESS = 0.7
USUAL_COST_SPREAD = 0.6
"""Both are about what real agents' trials on Terminal-Bench 1.0 show."""


class Design(NamedTuple):
    repetitions: int
    tasks: int = 0
    """A suite has this many tasks. It is 0 for a single task, whose unit is the run."""
    looks: tuple[int, ...] = ()
    cells: int = 2
    these_tasks: bool = False
    margin: float | None = None
    """The question is whether a cell is within this. It is negative when lower is better."""
    sections: int = 0
    """The question is about this many sections of a rules file, and not about cells."""

    @classmethod
    def of(cls, experiment: Experiment) -> "Design":
        tasks = len(experiment.tasks) if experiment.is_suite else 0
        verdict, margin = experiment.verdict, None
        if verdict.margin and verdict.better and not verdict.sections:
            margin = verdict.margin if verdict.better == "higher" else -verdict.margin
        question = (bool(tasks) and verdict.claim == "these_tasks", margin, len(verdict.sections))
        return cls(experiment.repetitions, tasks, experiment.looks, len(experiment.cells), *question)

    @property
    def pooled(self) -> int:
        """Return how many cells make up one side of a comparison."""
        return self.cells // 2 if self.sections else 1

    @property
    def counts_tasks(self) -> bool:
        """Say whether the evidence comes from the number of tasks, so that repetitions add little."""
        return bool(self.tasks) and not self.these_tasks

    @property
    def runs(self) -> int:
        return self.cells * self.repetitions * (self.tasks or 1)

    def repeated(self, repetitions: int) -> "Design":
        """Return this design at another size. If it has looks, they fall where `ab` would put them."""
        return self._replace(repetitions=repetitions, looks=self.looks and tuple(usual_looks(repetitions)))

    def larger(self, most: int = 10_000) -> Iterator["Design"]:
        """Yield ever larger designs, by whichever of tasks and repetitions adds evidence."""
        size = self.tasks if self.counts_tasks else self.repetitions
        while (size := size + 1 + size // 50) <= most:
            yield self._replace(tasks=size) if self.counts_tasks else self.repeated(size)

    def standard(self, look: int) -> Standard:
        return Standard(
            self.sections + 1 if self.sections else self.cells, self.looks, look, bool(self.tasks)
        )

    @property
    def stages(self) -> list[Look]:
        """Return the looks at which a claim can be made. A fixed design has one, at its end."""
        return [
            self.standard(look).boundary()._replace(repetitions=look)
            for look in self.looks or (self.repetitions,)
        ]


def cost_spread(rows: Sequence[Row], reference: str) -> float | None:
    """Return how much the reference's price, or else its tokens, varies within a task, over its mean."""
    used = [(r.task, r.usage) for r in rows if r.cell == reference and r.state == "valid" and r.usage]
    priced, by_task = all(usage.cost for _, usage in used), defaultdict(list)
    for task, usage in used:
        by_task[task].append(float(usage.cost or 0 if priced else usage.prompt))
    repeated = [own for own in by_task.values() if len(own) > 1]
    if sum(len(own) - 1 for own in repeated) < 3 or not (within := fmean(map(variance, repeated))):
        return None
    return math.sqrt(within) / fmean(map(fmean, repeated))


class Baseline(NamedTuple):
    rate: float | None = None
    """This is the reference's true rate, or None for a number."""
    spread: float = 1.0
    """For a number, this is the standard deviation between runs of one task."""
    likeness: float = USUAL_LIKENESS
    """For a rate in a suite, this is the correlation between two runs of one task."""
    share: float = 1.0
    """This share of the valid runs pass the validity filter and are judged."""
    runs: int = 0
    """The baseline was estimated from this many runs."""

    def count(self, repetitions: int) -> int:
        return max(1, round(repetitions * self.share))

    def allows(self, effect: float) -> bool:
        return self.rate is None or -1e-9 <= self.rate + effect <= 1 + 1e-9


def estimate(rows: Sequence[Row], verdict: Verdict) -> Baseline | None:
    """Learn from the reference's runs. Return None if they say nothing, like a number that never varied."""
    valid = [row for row in rows if row.cell == verdict.reference and row.state == "valid"]
    by_task: dict[str | None, list[float]] = defaultdict(list)
    for row in valid:
        value = row.metrics.get(verdict.criterion)
        if isinstance(value, int | float) and all(row.metrics.get(m) is True for m in verdict.validity):
            by_task[row.task].append(value)
    if not (values := [value for own in by_task.values() for value in own]):
        return None
    known = Baseline(share=len(values) / len(valid), runs=len(values))
    repeated = [list(map(float, own)) for own in by_task.values() if len(own) > 1]
    within = fmean(map(variance, repeated), [len(own) - 1 for own in repeated]) if repeated else None
    if not all(isinstance(value, bool) for value in values):
        return known._replace(spread=math.sqrt(within)) if within else None
    # Half a run each way: 5/5 does not show that the reference never fails.
    rate = (sum(values) + 0.5) / (len(values) + 1)
    if within is not None and len(by_task) > 1 and len(set(values)) > 1:
        known = known._replace(likeness=min(0.95, max(0.05, 1 - within / (rate * (1 - rate)))))
    return known._replace(rate=rate)
