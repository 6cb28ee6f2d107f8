"""The experiment set against its archive: what is there, what is missing and what no longer fits."""

import shlex
from functools import cached_property

from msgspec import Struct

from trysquare.archive.folder import Archive
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal, suggestion
from trysquare.plan.cell_differences import CellDifferences
from trysquare.plan.changes import changed_inputs, changes_by_task, differing, outdated, pin
from trysquare.plan.early_stopping import FROZEN, EarlyStopping
from trysquare.plan.preconditions import Pin, check_files, local_commits
from trysquare.plan.scores import Scores
from trysquare.spec.model import Experiment, Run, Validator
from trysquare.wording import shown


class LaunchOptions(Struct, frozen=True):
    """What the command line asks of a launch."""

    only: tuple[str, ...] = ()
    only_tasks: tuple[str, ...] = ()
    overwrite: tuple[str, ...] | None = None
    """The cells to set aside. An empty tuple stands for every selected cell."""
    extend: bool = False
    command: str = ""
    """The command that selects this matrix, for advice, if it was typed."""


class Plan:
    """What a launch would do. It reads the archive, and changes nothing."""

    def __init__(self, experiment: Experiment, archive: Archive, options: LaunchOptions) -> None:
        self.experiment = experiment
        self.archive = archive
        self.options = options
        self.runs = experiment.runs()
        archived = archive.runs.values()
        self._check_names()
        self.overwritten = [entry for entry in archived if self._overwrites(entry.run)]
        self.kept = {e.run.id: e for e in archived if e.result and not self._overwrites(e.run)}
        """The paid runs that stay."""
        self.early_stopping = EarlyStopping(
            experiment, archive, {entry.run.cell for entry in self.overwritten}
        )
        self.unmeasured = [
            run for run in self.runs if run.id not in self.kept and self.early_stopping.may_need(run)
        ]
        self.wanted = [run for run in self.unmeasured if self._selects(run)]

    @property
    def command(self) -> str:
        """The command that launches this matrix as it is being launched now."""
        experiment, out = self.experiment, self.archive.folder.parent
        words = [word for word in [shown(experiment.file)] if word != "scenario.toml"]
        words += ["-o", shown(out)] if out != experiment.file.parent / "out" else []
        limits = (f"--{key} {value}" for key, value in experiment.overrides.items() if key != "repetitions")
        return " ".join([self.options.command or shlex.join(["trysquare", "run", *words]), *limits])

    @cached_property
    def pending(self) -> list[Run]:
        """The runs to pay for."""
        return [run for run in self.wanted if run.id not in self.carried]

    @cached_property
    def judgements(self) -> list[tuple[Run, Validator]]:
        """The calls to a judge that the archived runs still need."""
        judges, scores = [v for v in self.experiment.validators if v.judge], Scores(self.experiment)
        entries = (
            [entry for entry in self.kept.values() if entry.run.task in self.experiment.tasks]
            if judges
            else []
        )
        return [(entry.run, v) for entry in entries for v in judges if scores.needs_judgement(v, entry)]

    @cached_property
    def changed(self) -> dict[str, list[str]]:
        return changed_inputs(self.experiment, self.kept.values(), unfinished=bool(self.wanted))

    @property
    def changed_tasks(self) -> list[str]:
        """The tasks on which some cell's inputs have changed."""
        changes = changes_by_task(self.experiment, self.kept.values(), unfinished=bool(self.wanted))
        found = {task for keys in changes.values() for tasks in keys.values() for task in tasks}
        return [task for task in self.experiment.tasks if task in found]

    @cached_property
    def differences(self) -> CellDifferences:
        return CellDifferences(self.experiment, self.commits)

    @cached_property
    def recorded(self) -> dict[Pin, str]:
        return dict(map(pin, self.kept.values()))

    @cached_property
    def present(self) -> dict[Pin, str]:
        tasks = {run.task: self.experiment.tasks[run.task] for run in self.wanted}
        return local_commits(self.experiment, tasks.values(), self.recorded)

    @cached_property
    def commits(self) -> dict[Pin, str]:
        """The commit of each etalon: that of its paid runs, wherever the tag has gone. A URL's may lack."""
        return self.present | dict(pin(entry) for entry, _ in self.carried.values()) | self.recorded

    @cached_property
    def available(self) -> dict[str, tuple[RunFolder, str]]:
        """Wanted runs that a smaller matrix has paid for already, each with that matrix's name."""
        wanted = {run.id: run for run in self.wanted if not self._overwrites(run)}
        commits, found = self.present | self.recorded, {}
        for smaller in self.archive.smaller_matrices() if wanted and not self.experiment.looks else ():
            paid = {
                run_id: entry for run_id, entry in smaller.runs.items() if entry.result and run_id in wanted
            }
            older = outdated(self.experiment, paid.values())
            for run_id, entry in paid.items():
                if (entry.run.cell, entry.run.task) not in older and not differing(
                    self.experiment.inputs(wanted[run_id]), entry
                ):
                    etalon, commit = pin(entry)
                    if commits.setdefault(etalon, commit) == commit:
                        found[run_id] = (entry, smaller.folder.name)
                        del wanted[run_id]
        return found

    @property
    def carried(self) -> dict[str, tuple[RunFolder, str]]:
        return self.available if self.options.extend else {}

    def check(self) -> None:
        """Make every refusal that needs no sandbox and no network."""
        check_files(self.experiment)
        self.early_stopping.check(*FROZEN)
        if self.options.extend and self.experiment.looks:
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
            self.options.extend
            and not (self.carried or any(e.result and e.result.carried_from for e in self.kept.values()))
            and self.wanted
        ):
            raise Refusal(
                f"--extend finds no run to copy: {self.archive.folder.parent} has no smaller matrix "
                "with the same inputs. Check -o, or leave --extend out to pay for every run."
            )
        self._check_unsealed_runs()
        self.commits  # noqa: B018 - resolving them is the check
        self.judgements  # noqa: B018 - an edited judge is refused there
        if self.pending and not self.changed:
            self.differences.check({run.cell for run in self.pending})

    def _check_unsealed_runs(self) -> None:
        """Refuse to put sealed runs beside those of the first release, which had the whole network."""
        cells, paid = self.experiment.cells, [*self.kept.values(), *(e for e, _ in self.carried.values())]
        for entry in paid if self.wanted and not self.changed else ():
            now = cells[entry.run.cell].inputs.get(entry.run.task) if entry.run.cell in cells else None
            if now and entry.configuration.format == 1 and not (now.network == "host" and now.web):
                raise Refusal(
                    "! CHANGED: the archived runs had this machine's network and their web tools, and new "
                    "ones would not. To go on as they were measured, add this line under [task]:\n"
                    '  network = "host"\n'
                    f"Or measure all of them again, sealed: {self.command} --overwrite"
                )

    def check_image(self, name: str, present: str) -> None:
        """Refuse to put runs of two images in one table. `present` is the digest that `name` has now."""
        paid = [*self.kept.values(), *(entry for entry, _ in self.carried.values())]
        had = {
            entry.run.cell: entry.configuration.conditions.image
            for entry in paid
            if entry.run.cell in self.experiment.cells and entry.configuration.inputs.image == name
        }
        if lines := [
            f"! CHANGED: {cell}: image {name} is now {present[:19]}, and its runs had {str(old)[:19]}"
            for cell, old in had.items()
            if old != present
        ]:
            way_out = (
                "Tag that image again, rename each such cell, or pay for it again with --overwrite CELL."
            )
            raise Refusal("\n".join([*lines, way_out]))

    def _is_changed(self, entry: RunFolder) -> bool:
        inputs = self.experiment.cells[entry.run.cell].inputs.get(entry.run.task)
        return not inputs or bool(differing(inputs, entry) or outdated(self.experiment, [entry]))

    def _selects(self, run: Run) -> bool:
        only, tasks = self.options.only, self.options.only_tasks
        return (not only or run.cell in only) and (not tasks or run.task in tasks)

    def _overwrites(self, run: Run) -> bool:
        cells = self.options.overwrite
        return cells is not None and (not cells or run.cell in cells) and self._selects(run)

    def _check_names(self) -> None:
        experiment, options = self.experiment, self.options
        archived = [entry.run for entry in self.archive.runs.values()]
        for option, names, known in (
            ("--only", options.only, list(experiment.cells)),
            ("--only-task", options.only_tasks, list(filter(None, experiment.tasks))),
            (
                "--overwrite",
                options.overwrite or (),
                list(options.only or {*experiment.cells, *(r.cell for r in archived)}),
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
