"""The experiment set against its archive: what is there, what is missing and what no longer fits."""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from trysquare.archive.folder import Archive
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal, suggestion
from trysquare.measuring.horizon import Horizon
from trysquare.measuring.readiness import Pin, check_files, local_commits
from trysquare.spec.model import Experiment, Inputs, Run

_KEY_NAMES = {"no_context": "context", "bricks": "harness"}


class Wishes(Struct, frozen=True):
    """What the command line asks of a launch."""

    only: tuple[str, ...] = ()
    only_tasks: tuple[str, ...] = ()
    overwrite: tuple[str, ...] | None = None
    """Empty for every selected cell."""
    extend: bool = False


class Plan:
    """Reads the archive, and changes nothing."""

    def __init__(self, experiment: Experiment, archive: Archive, wishes: Wishes) -> None:
        self.experiment = experiment
        self.archive = archive
        self.wishes = wishes
        self.runs = experiment.runs()
        archived = archive.entries.values()
        self._check_names()
        self.overwritten = [entry for entry in archived if self._overwrites(entry.run)]
        self.kept = {e.run.id: e for e in archived if e.result and not self._overwrites(e.run)}
        """The paid runs that stay."""
        self.horizon = Horizon(experiment, archive, {entry.run.cell for entry in self.overwritten})
        self.unmeasured = [run for run in self.runs if run.id not in self.kept and self.horizon.may_need(run)]
        self.wanted = [run for run in self.unmeasured if self._selects(run)]

    @cached_property
    def pending(self) -> list[Run]:
        """The runs to pay for."""
        return [run for run in self.wanted if run.id not in self.carried]

    @cached_property
    def changed(self) -> dict[str, list[str]]:
        return changed_inputs(self.experiment, self.kept.values())

    @cached_property
    def recorded(self) -> dict[Pin, str]:
        return dict(map(_pin, self.kept.values()))

    @cached_property
    def present(self) -> dict[Pin, str]:
        tasks = {run.task: self.experiment.tasks[run.task] for run in self.wanted}
        return local_commits(self.experiment, tasks.values(), self.recorded)

    @cached_property
    def commits(self) -> dict[Pin, str]:
        """Once a run is paid for, its commit is the etalon, wherever the tag goes. A URL's may be unknown."""
        return self.present | dict(_pin(entry) for entry, _ in self.carried.values()) | self.recorded

    @cached_property
    def available(self) -> dict[str, tuple[RunFolder, str]]:
        """Wanted runs that a smaller matrix has paid for already, each with that matrix's name."""
        wanted = {run.id: run for run in self.wanted if not self._overwrites(run)}
        commits, found = self.present | self.recorded, {}
        for smaller in self.archive.smaller_matrices() if wanted and not self.experiment.looks else ():
            for run_id, entry in smaller.entries.items():
                if (
                    entry.result
                    and run_id in wanted
                    and not _differing(self.experiment.inputs(wanted[run_id]), entry)
                ):
                    pin, commit = _pin(entry)
                    if commits.setdefault(pin, commit) == commit:
                        found[run_id] = (entry, smaller.folder.name)
                        del wanted[run_id]
        return found

    @property
    def carried(self) -> dict[str, tuple[RunFolder, str]]:
        return self.available if self.wishes.extend else {}

    def check(self) -> None:
        """Every refusal that needs no sandbox and no network."""
        check_files(self.experiment)
        self.horizon.check("criterion", "reference", "validity")
        if self.wishes.extend and self.experiment.looks:
            raise Refusal(
                "--extend would bring runs from before the looks were planned. Leave one of the two out."
            )
        again = [
            entry for entry in self.overwritten if entry.result and entry.run.cell in self.experiment.cells
        ]
        same = again and not any(self._is_changed(entry) for entry in again)
        if same and self.archive.overwriting.exists():
            raise Refusal(
                "The last --overwrite was interrupted, "
                "and another would set aside the runs that it paid for. "
                f"To resume it, leave --overwrite out. To start over, delete {self.archive.overwriting}."
            )
        if self.archive.measures_only:
            raise Refusal(
                f"{self.archive.folder} holds measures without their runs, which a launch would destroy. "
                "Render it as it is, or run into another folder with -o."
            )
        if (
            self.wishes.extend
            and not (self.carried or any(e.result and e.result.carried_from for e in self.kept.values()))
            and self.wanted
        ):
            raise Refusal(
                f"--extend finds no run to copy: {self.archive.folder.parent} has no smaller matrix "
                "with the same inputs. Check -o, or leave --extend out to pay for every run."
            )
        self.commits  # noqa: B018 - resolving them is the check

    def _is_changed(self, entry: RunFolder) -> bool:
        return self.experiment.cells[entry.run.cell].inputs.get(entry.run.task) != entry.configuration.inputs

    def _selects(self, run: Run) -> bool:
        only, tasks = self.wishes.only, self.wishes.only_tasks
        return (not only or run.cell in only) and (not tasks or run.task in tasks)

    def _overwrites(self, run: Run) -> bool:
        cells = self.wishes.overwrite
        return cells is not None and (not cells or run.cell in cells) and self._selects(run)

    def _check_names(self) -> None:
        experiment, wishes = self.experiment, self.wishes
        archived = [entry.run for entry in self.archive.entries.values()]
        for option, names, known in (
            ("--only", wishes.only, list(experiment.cells)),
            ("--only-task", wishes.only_tasks, list(filter(None, experiment.tasks))),
            (
                "--overwrite",
                wishes.overwrite or (),
                list(wishes.only or {*experiment.cells, *(r.cell for r in archived)}),
            ),
        ):
            for name in names:
                if name not in known:
                    raise Refusal(f"{option} cannot be {name!r}. {suggestion(name, known)}")
        declared = {run.id for run in self.runs}
        for run in archived:
            if run.id not in declared and run.cell in experiment.cells and run.task in experiment.tasks:
                raise Refusal(
                    f"{self.archive.folder} holds runs of an experiment with another name or size. "
                    "Restore [scenario] name and the folder's own name, or use another folder with -o."
                )


def changed_inputs(experiment: Experiment, paid: Iterable[RunFolder]) -> dict[str, list[str]]:
    """The inputs that the scenario now gives otherwise than these runs had them, by declared cell."""
    changed: dict[str, set[str]] = {cell: set() for cell in experiment.cells}
    for entry in paid:
        if entry.run.cell in changed and entry.run.task in experiment.tasks:
            changed[entry.run.cell] |= _differing(experiment.inputs(entry.run), entry)
    return {cell: sorted(keys) for cell, keys in changed.items() if keys}


def _differing(inputs: Inputs, entry: RunFolder) -> set[str]:
    archived = entry.configuration.inputs
    keys = () if inputs == archived else Inputs.__struct_fields__
    return {_KEY_NAMES.get(key, key) for key in keys if getattr(inputs, key) != getattr(archived, key)}


def _pin(entry: RunFolder) -> tuple[Pin, str]:
    inputs = entry.configuration.inputs
    return (inputs.repo, inputs.etalon), entry.configuration.conditions.commit
