"""The graph, from top to bottom: each step's name, what it waits for, its targets and when it is up to date.

    preflight -> source -> measure -> score -> collect -> render
                                   -> judge
                          (look, between two stages of runs)

`trysquare.launch.steps` has what the steps do. A step's `setup` steps start once its `task_dep` are done,
and it goes on even if they fail: that is how a matrix with failed runs still gets its report.
"""

import os
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Any

from trysquare import report
from trysquare.archive.names import slugs
from trysquare.errors import Interrupted, explain
from trysquare.launch import steps
from trysquare.launch.launch import Launch
from trysquare.spec.model import Run, Validator
from trysquare.terminal.plans import announce
from trysquare.validators import is_free
from trysquare.workspace.source import source_folder

Step = dict[str, Any]


class Graph:
    """Making it only reads. `reference` and `pages` are the options of the report."""

    def __init__(
        self, launch: Launch, reference: str | None = None, pages: bool = False, announced: bool = False
    ) -> None:
        """With `announced`, the caller has already shown and checked this launch's plan."""
        self.launch, self.reference, self.pages, self.announced = launch, reference, pages, announced
        self._plan, experiment = launch.plan, launch.experiment
        self._task_names = slugs(experiment.tasks)
        self._here = os.getcwd() + os.sep  # noqa: PTH109
        # The runs of a cell that is no longer declared stay in the tables, so they are still scored.
        kept = (entry.run for entry in self._plan.kept.values())
        stale = [run for run in kept if run.cell not in experiment.cells and run.task in experiment.tasks]
        self.names = {run: self._name(run) for run in self._plan.runs + stale}
        self._free = [validator for validator in experiment.validators if is_free(validator.mode)]
        self._judges = [validator for validator in experiment.validators if validator.judge]

    def steps(self) -> Iterator[Step]:
        yield self._step(
            "preflight", self._preflight, doc="show the plan, and refuse what should not be paid for"
        )
        yield from self._sources()
        yield from self._measures()
        yield _group("score", "run the free validators on each run's patch")
        yield from self._answers("score", steps.score, self._free, [])
        if self._judges:
            yield _group("judge", "ask the judge; an answer is never paid for again")
            yield from self._answers("judge", steps.judge, self._judges, ["preflight"])
        yield from self._report()
        yield from self._matrix()

    def _preflight(self, launch: Launch) -> None:
        if not self.announced:
            announce(launch, launch.executor)
        steps.preflight(launch)

    def _sources(self) -> Iterator[Step]:
        yield _group("source", "clone each repository at its etalon")
        machine, needed, targets = (
            self.launch.experiment.machine,
            {run.task for run in self._plan.wanted},
            set(),
        )
        for task in self.launch.experiment.tasks.values():
            folder = source_folder(machine.workdir, task.repo, machine.repos.get(task.repo, ""), task.etalon)
            yield self._step(
                "source",
                steps.fetch,
                task.id,
                name=self._task_names[task.id] or "etalon",
                task_dep=["preflight"],
                uptodate=[task.id not in needed],
                targets=[str(folder)] if task.id in needed and folder not in targets else [],
            )
            targets.add(folder)

    def _measures(self) -> Iterator[Step]:
        # doit releases the steps that wait on one dependency in any order. A chain of gates, one for each
        # round of cells, keeps the starts interleaved. A gate has no action, so it is no barrier.
        gates: dict[Run, list[str]] = {}
        previous = ["source"]
        rounds = (
            list(runs) for _, runs in groupby(self._plan.unmeasured, lambda run: (run.repetition, run.task))
        )
        # A scoring queues behind every step that has been released, so a wide round has several gates.
        for number, runs in enumerate(each[n : n + 4] for each in rounds for n in range(0, len(each), 4)):
            yield {"basename": "_round", "name": str(number), "actions": None, "task_dep": previous}
            previous = [f"_round:{number}"]
            gates |= dict.fromkeys(runs, previous)
        yield _group("measure", "launch the agent; a finished run is never launched again")
        for run in self._plan.runs:
            # There is no file_dep, since a changed input is refused, and no clean, since a run is paid for.
            yield self._step(
                "measure",
                steps.measure,
                run,
                name=self.names[run],
                task_dep=gates.get(run, []),
                uptodate=[run not in gates],
                targets=[self._target(self.launch.folder(run).result_file)],
            )

    def _answers(
        self, basename: str, work: Callable[..., bool], validators: list[Validator], after: list[str]
    ) -> Iterator[Step]:
        """Yield a step for each run. With several validators it stands for one hidden step for each."""
        for run, name in self.names.items():
            kept, parts = run.id in self._plan.kept, []
            for validator in validators:
                # A run that --extend copies has its answers only once preflight is done.
                fresh = self._is_answered(run, validator) if kept else (self._is_answered, [run, validator])
                parts.append(
                    self._step(
                        basename,
                        work,
                        run,
                        validator,
                        name=name,
                        task_dep=after if kept else [f"measure:{name}"],
                        uptodate=[fresh],
                        targets=[self._target(self.launch.folder(run).score_file(validator.name))],
                    )
                )
            if len(parts) == 1:
                yield parts[0]
                continue
            for part, validator in zip(parts, validators, strict=True):
                yield part | {"basename": f"_{basename}", "name": f"{name}:{validator.name}"}
            waits = [f"_{basename}:{name}:{validator.name}" for validator in validators]
            yield {
                "basename": basename,
                "name": name,
                "actions": None,
                "task_dep": waits if waits or kept else [f"measure:{name}"],
                "uptodate": [part["uptodate"][0] for part in parts],
            }

    def _is_answered(self, run: Run, validator: Validator) -> bool:
        return self.launch.scores.is_answered(validator, self.launch.folder(run))

    def _report(self) -> Iterator[Step]:
        archive = self.launch.archive
        yield self._step(
            "collect",
            steps.collect,
            # These are only the runs that are paid for already: from here, no path may lead to a launch.
            setup=[f"score:{name}" for run, name in self.names.items() if run.id in self._plan.kept],
            uptodate=[False],
            targets=[self._target(archive.measures_file), self._target(archive.state_file)],
            doc="gather the run folders into measures.json",
        )
        yield self._step(
            "render",
            steps.render,
            self.reference,
            self.pages,
            task_dep=["collect"],
            uptodate=[self._is_rendered],
            targets=[
                self._target(archive.synthesis(end, self.reference)) for end in (".md", ".html", ".json")
            ],
            doc="rescore what is stale and write the synthesis; never launches an agent or a judge",
        )

    def _is_rendered(self) -> bool:
        launch = self.launch
        try:
            made_from = launch.experiment, launch.measures, launch.archive
            return report.is_current(*made_from, reference=self.reference, pages=self.pages)
        except Exception:
            return False  # An exception here would abort doit. The action will meet it again, and tell it.

    def _matrix(self) -> Iterator[Step]:
        """Yield a stage of runs up to each look, and the default step. Without looks there is one stage."""
        plan, experiment = self._plan, self.launch.experiment
        wanted = {run.id for run in plan.wanted} | plan.kept.keys()
        kinds, previous = ("score", "judge") if self._judges else ("score",), "preflight"
        for start, end in pairwise([0, *(experiment.looks or [experiment.repetitions])]):
            names = (
                name for run, name in self.names.items() if start <= run.repetition < end and run.id in wanted
            )
            answers = [f"{kind}:{name}" for name in names for kind in kinds]
            yield {
                "basename": "_stage",
                "name": str(end),
                "actions": None,
                "task_dep": [previous],
                "setup": answers,
            }
            previous = f"_stage:{end}"
            if end < experiment.repetitions:
                taken = not any(plan.early_stopping.due(look) for look in experiment.looks if look <= end)
                yield self._step(
                    "look", steps.look, end, name=str(end), task_dep=[previous], uptodate=[taken]
                )
                previous = f"look:{end}"
        doc = "measure what is missing, score it and render (the default)"
        yield {"basename": "matrix", "actions": None, "task_dep": [previous], "setup": ["render"], "doc": doc}

    def _step(self, basename: str, work: Callable[..., bool | None], *arguments: object, **keys: Any) -> Step:
        """Return a step that calls `work`. An exception fails it, and also stops the launch from paying."""

        def action() -> bool:
            try:
                return not self.launch.signal and work(self.launch, *arguments) is not False
            except Interrupted:
                return False
            except Exception as error:
                self.launch.scheduler.stop(explain(error))
                return False

        # Capturing would swap the global sys.stdout, which threads cannot share.
        return {"basename": basename, "actions": [action], "io": {"capture": False}, **keys}

    def _name(self, run: Run) -> str:
        parts = (self.launch.cell_folders[run.cell], self._task_names[run.task], str(run.repetition))
        return ":".join(filter(None, parts))

    def _target(self, path: str | os.PathLike[str]) -> str:
        """Return the path as a user would type it, since doit knows a target only as it is declared."""
        return os.fspath(path).removeprefix(self._here)


def _group(basename: str, doc: str) -> Step:
    return {"basename": basename, "name": None, "doc": doc}
