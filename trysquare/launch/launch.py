"""One process's hold on an archive: its lock, its plan, and the means to stop."""

import os
import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Self

from trysquare.archive.folder import Archive
from trysquare.archive.records import MatrixState, Measures, RunState
from trysquare.archive.run_folder import RunFolder
from trysquare.execution.executor import Executor
from trysquare.execution.scoring import Scorer
from trysquare.launch.budget import Budget
from trysquare.launch.events import Events
from trysquare.launch.journal import Journal
from trysquare.launch.known_tests import KnownTests
from trysquare.launch.scheduler import Scheduler
from trysquare.plan.kept_scenario import keep_scenario
from trysquare.plan.measures import collect
from trysquare.plan.plan import LaunchOptions, Plan
from trysquare.plan.scores import Scores
from trysquare.spec.model import Experiment, Run

_SECONDS_TO_WIND_UP = 10


class Launch:
    """Use it as a context manager. It writes nothing until `lock` is called."""

    def __init__(
        self,
        experiment: Experiment,
        archive: Archive,
        executor: Executor,
        events: Events,
        options: LaunchOptions | None = None,
        budgets: Sequence[Budget] = (),
    ) -> None:
        self.experiment = experiment
        self.archive = archive
        self.executor = executor
        self.events = events
        self.options = options or LaunchOptions()
        self.budgets = budgets
        self.scheduler = Scheduler(experiment.load.concurrency, events)
        self.journal = Journal(archive, executor, experiment.verdict)
        self.scorer = Scorer(executor)
        self.known_tests = KnownTests(experiment, self.scorer, archive.folder / "tests", executor.scratch)
        self.commits: dict[str, str] = {}
        """The commit of each task whose source has been fetched."""
        self.locked = False
        self.signal = 0
        self._measures: Measures | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.locked = False
        with self._exits:
            self.executor.close()

    def lock(self) -> None:
        """Become the archive's only writer, creating it if need be, and finish what a dead launch left."""
        if self.locked:
            return
        self._exits.enter_context(self.archive.locked())
        self.executor.lock()
        self.locked = True
        self.archive.reread()
        self.journal.recover()
        if self._is_blind:
            self.archive.hide_cells()

    def lock_existing(self) -> None:
        if not self.archive.exists:
            raise self.archive.nothing_measured()
        self.lock()

    @cached_property
    def plan(self) -> Plan:
        """What is to be done. A caller that means to act on it locks the archive first."""
        return Plan(self.experiment, self.archive, self.options)

    @cached_property
    def scores(self) -> Scores:
        """Old scores stand until new runs join them, since one table must not hold two kinds of scoring."""
        joined = self.plan.unmeasured or any(
            e.result and e.result.format > 1 for e in self.plan.kept.values()
        )
        return Scores(self.experiment, old_rules_stand=not joined)

    @cached_property
    def cell_folders(self) -> dict[str, str]:
        return self.archive.cell_folders(self.experiment.cells)

    def folder(self, run: Run) -> RunFolder:
        """Return the folder in which the run is, or will be."""
        return self.archive.runs.get(run.id) or self.archive.new_run_folder(
            run, None if self._is_blind else self.cell_folders[run.cell]
        )

    @cached_property
    def _is_blind(self) -> bool:
        """Whether a person scores the runs, who must not read a run's cell in its path."""
        return any(validator.mode == "form" for validator in self.experiment.validators)

    @property
    def measures(self) -> Measures:
        """A row for every run, as the archive stands now."""
        if self.archive.changed or not self._measures:
            self._measures = collect(self.experiment, self.archive)
        return self._measures

    def save_measures(self, *, every_task: bool = False) -> None:
        """Write measures.json and state.json from the run folders, and the scenario that they answer to."""
        experiment = self.experiment
        self._measures = measures = (
            collect(experiment, self.archive, every_task=True) if every_task else self.measures
        )
        keep_scenario(self.plan, self.executor.redact)
        runs = {r.id: RunState(r.cell, r.repetition, r.state, r.attempts, r.task) for r in measures.rows}
        self.archive.write_state(
            MatrixState(
                load=experiment.load,
                overrides=experiment.overrides,
                repetitions=experiment.repetitions,
                validators=[validator.name for validator in experiment.validators],
                complete=measures.complete,
                runs=runs,
            )
        )
        self.archive.write_rows(row for row in measures.rows if row.attempts)
        if experiment.hypothesis:
            self.archive.keep_hypothesis(experiment.hypothesis)

    def handle_signals(self) -> None:
        """From now on, Ctrl-C and its like stop the agents and let the launch record what it has."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _: object) -> None:
        # Leaving at once is safe too: supervisors end the agents, and the next launch records what they left.
        if self.signal:
            os._exit(128 + number)
        self.signal = number
        deadline = threading.Timer(_SECONDS_TO_WIND_UP, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        self.scheduler.stop()
        self.executor.stop()
