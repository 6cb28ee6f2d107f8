"""How many repetitions each cell gets under planned looks, as far as the recorded looks say."""

from collections.abc import Collection, Mapping
from itertools import pairwise

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Looks, Stop
from trysquare.errors import Refusal
from trysquare.plan.resting import rests_in
from trysquare.spec.model import Experiment, Run

FROZEN = ("criterion", "reference", "validity", "claim", "margin", "max_cost_ratio", "better")
"""The looks are taken on these keys of the verdict."""


class EarlyStopping:
    def __init__(self, experiment: Experiment, archive: Archive, overwritten: Collection[str] = ()) -> None:
        """The looks at `overwritten` cells are forgotten; all of them, if the reference is one."""
        self._experiment = experiment
        self._archive = archive
        verdict = experiment.verdict
        self._declared = Looks(
            looks=experiment.looks,
            criterion=verdict.criterion,
            reference=verdict.reference,
            validity=verdict.validity,
            claim=verdict.claim if experiment.is_suite else "similar_tasks",
            margin=verdict.margin,
            max_cost_ratio=verdict.max_cost_ratio,
            better=verdict.better if verdict.margin else None,
        )
        self._started = any(e.result and e.run.cell not in overwritten for e in archive.runs.values())
        # No file means that the first run had no looks.
        found = (
            (archive.read_looks() or replace(self._declared, looks=())) if self._started else self._declared
        )
        void = found.passed.keys() if found.reference in overwritten else overwritten
        self.record = replace(
            found,
            passed={cell: look for cell, look in found.passed.items() if cell not in void},
            quiet={cell: tasks for cell, tasks in found.quiet.items() if cell not in void},
            stops=[stop for stop in found.stops if stop.cell not in void],
        )
        self._update()

    def check(self, *keys: str) -> None:
        """Refuse looks that were edited after the first run. Choosing them late would star noise."""
        for key in ("looks", *(keys if self.record.looks else ())):
            if (frozen := getattr(self.record, key)) != getattr(self._declared, key):
                shown = list(frozen) if isinstance(frozen, tuple) else repr(frozen) if frozen else "not set"
                raise Refusal(
                    f"! CHANGED: {key} was {shown} at the first run of "
                    f"{self._archive.folder.name}, and planned looks are frozen from then on. "
                    "Restore it, or start again with `trysquare run --overwrite`."
                )

    def may_need(self, run: Run) -> bool:
        """Return False for a run that a look has made needless, by a stop or by resting its task."""
        return run.repetition < self._most.get(run.cell, 0) and self._is_wanted(run, self._most)

    def allows(self, run: Run) -> bool:
        """Return whether every look before this run has been taken, and has said to go on."""
        return run.repetition < self._allowed.get(run.cell, 0) and self._is_wanted(run, self._allowed)

    def _is_wanted(self, run: Run, limits: dict[str, int]) -> bool:
        """Say whether the run's task takes part in its round. The reference's does if any cell's does."""
        if not self._resting:
            return True
        return any(
            run.repetition < limits[cell] and run.task not in self._resting.get((cell, run.repetition), ())
            for cell in (self._others if run.cell == self.record.reference else [run.cell])
        )

    def due(self, look: int) -> list[str]:
        """Return the cells for which this look comes next."""
        return [cell for cell in self._others if self._allowed[cell] == look and cell not in self._stopped]

    def why_not(self, run: Run) -> str:
        """Say why a run is not allowed."""
        if run.repetition >= self._most.get(run.cell, 0):
            return f"a planned look ended {run.cell!r} at {self._most.get(run.cell, 0)} repetitions"
        if not self.may_need(run):
            return "a planned look found that all runs of the task agree, so it skips this repetition"
        return (
            f"{run.cell!r} waits for the look at {self._allowed[run.cell]}, which `run` takes "
            "once every earlier run of a cell and of the reference is scored"
        )

    def note(self, look: int, cells: Mapping[str, list[str]], stops: list[Stop]) -> None:
        """Take in a look at these cells, each with its quiet tasks. The caller archives `record`."""
        before = self.record.quiet
        quiet = before | {
            cell: before.get(cell, {}) | {look: tasks} for cell, tasks in cells.items() if tasks
        }
        passed = self.record.passed | dict.fromkeys(cells, look)
        self.record = replace(self.record, passed=passed, quiet=quiet, stops=self.record.stops + stops)
        self._update()

    def _update(self) -> None:
        experiment, record = self._experiment, self.record
        # A report may be asked for against another reference; the looks were taken on the recorded one.
        reference, last = record.reference, experiment.repetitions
        self._others = [cell for cell in experiment.cells if cell != reference]
        self._stopped = {stop.cell: stop.repetitions for stop in record.stops}
        ends = dict(pairwise(record.looks))
        self._resting = {
            (cell, repetition): set(tasks)
            for cell, looks in record.quiet.items()
            for look, tasks in looks.items()
            for repetition in range(look, ends.get(look, look))
            if rests_in(repetition, look)
        }
        most = {cell: self._stopped.get(cell, last) for cell in self._others}
        allowed = {
            cell: min([most[cell], *(look for look in record.looks if look > record.passed.get(cell, 0))])
            for cell in self._others
        }
        # The reference runs while any cell does.
        self._most = most | {reference: max(most.values(), default=last)}
        self._allowed = allowed | {reference: max(allowed.values(), default=last)}
