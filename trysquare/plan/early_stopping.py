"""How many repetitions each cell gets under planned looks, as far as the recorded looks say."""

from collections.abc import Collection

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Looks, Stop
from trysquare.errors import Refusal
from trysquare.spec.model import Experiment, Run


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
            stops=[stop for stop in found.stops if stop.cell not in void],
        )
        self._update()

    def check(self, *keys: str) -> None:
        """Refuse looks that were edited after the first run. Choosing them late would star noise."""
        for key in ("looks", *(keys if self.record.looks else ())):
            if (frozen := getattr(self.record, key)) != getattr(self._declared, key):
                shown = list(frozen) if isinstance(frozen, tuple) else repr(frozen)
                raise Refusal(
                    f"! CHANGED: {key} was {shown} at the first run of "
                    f"{self._archive.folder.name}, and planned looks are frozen from then on. "
                    "Restore it, or start again with `trysquare run --overwrite`."
                )

    def may_need(self, run: Run) -> bool:
        """Return False for a run that a stop has made needless."""
        return run.repetition < self._most.get(run.cell, 0)

    def allows(self, run: Run) -> bool:
        """Return whether every look before this run has been taken, and has said to go on."""
        return run.repetition < self._allowed.get(run.cell, 0)

    def due(self, look: int) -> list[str]:
        """Return the cells for which this look comes next."""
        return [cell for cell in self._others if self._allowed[cell] == look and cell not in self._stopped]

    def why_not(self, run: Run) -> str:
        """Say why a run is not allowed."""
        if not self.may_need(run):
            return f"a planned look ended {run.cell!r} at {self._most.get(run.cell, 0)} repetitions"
        return (
            f"{run.cell!r} waits for the look at {self._allowed[run.cell]}, which `run` takes "
            "once every earlier run of a cell and of the reference is scored"
        )

    def note(self, look: int, cells: Collection[str], stops: list[Stop]) -> None:
        """Take in what a look has decided about these cells. The caller writes `record` to the archive."""
        passed = self.record.passed | dict.fromkeys(cells, look)
        self.record = replace(self.record, passed=passed, stops=self.record.stops + stops)
        self._update()

    def _update(self) -> None:
        experiment, record = self._experiment, self.record
        # A report may be asked for against another reference; the looks were taken on the recorded one.
        reference, last = record.reference, experiment.repetitions
        self._others = [cell for cell in experiment.cells if cell != reference]
        self._stopped = {stop.cell: stop.repetitions for stop in record.stops}
        most = {cell: self._stopped.get(cell, last) for cell in self._others}
        allowed = {
            cell: min([most[cell], *(look for look in record.looks if look > record.passed.get(cell, 0))])
            for cell in self._others
        }
        # The reference runs while any cell does.
        self._most = most | {reference: max(most.values(), default=last)}
        self._allowed = allowed | {reference: max(allowed.values(), default=last)}
