"""What doit tells us on its main thread: that it starts, reaches a step, meets a failure, and ends."""

from collections import Counter
from typing import Any

from trysquare import report
from trysquare.errors import Refusal, explain
from trysquare.launch import steps
from trysquare.launch.conditions import PaidCall
from trysquare.launch.events import LaunchEnded, Message
from trysquare.spec.model import Run
from trysquare.wording import counted

from .graph import Graph
from .progress import Progress


class Reporter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._launch = graph.launch
        self._runs = {f"measure:{name}": run for run, name in graph.names.items()}
        self._reached: list[Run] = []
        self._by_name = self._failed = self._rendered = False

    def initialize(self, tasks: dict[str, Any], selected: list[str]) -> None:
        self._by_name = "matrix" not in selected
        self._progress = Progress(self._graph, tasks, selected)
        self._launch.handle_signals()
        if not selected:
            self.runtime_error("No step has such a name. See: doit list --all")

    def get_status(self, task: Any) -> None:
        # Here the steps come in order. On their threads they would race each other to the scheduler.
        if run := self._runs.get(task.name):
            self._reached.append(run)
            if steps.is_due(self._launch, run):
                self._launch.scheduler.expect(PaidCall(run))

    def add_success(self, task: Any) -> None:
        self._rendered |= task.name == "render"
        self._progress.ended(task.name)

    skip_uptodate = add_success

    def add_failure(self, task: Any, failure: Any) -> None:
        self._failed = True
        if run := self._runs.get(task.name):
            self._launch.scheduler.withdraw(PaidCall(run))
        self._progress.ended(task.name)

    def runtime_error(self, message: str) -> None:
        self._launch.scheduler.stop(message)

    def execute_task(self, task: Any) -> None:
        """This alone is called on the step's own thread."""
        self._progress.started(task.name)

    def complete_run(self) -> None:
        """Say how the launch ended, and exit with 1 where doit would tell a failure from an error."""
        launch = self._launch
        launch.events.emit(LaunchEnded())
        try:
            self._conclude()
        except (Refusal, OSError) as error:
            launch.scheduler.stop(explain(error))
        for reason in launch.scheduler.reasons:
            launch.events.emit(Message(reason, is_error=True))
        if launch.signal:
            # A command that has shown the plan itself also says how to go on.
            advice = "" if self._graph.announced else "; `trysquare run` resumes"
            launch.events.emit(Message(f"Interrupted. Finished runs are kept{advice}.", True))
            raise SystemExit(128 + launch.signal)
        if self._failed or launch.scheduler.stopped:
            raise SystemExit(1)

    def _conclude(self) -> None:
        launch, archive, stopping = self._launch, self._launch.archive, self._launch.plan.early_stopping
        if archive.changed:
            launch.save_measures()
        if launch.commits and not launch.scheduler.stopped:
            archive.overwriting.unlink(missing_ok=True)
        # A run that a look has made needless is news only if it was asked for by name.
        held = (run for run in self._reached if not (launch.folder(run).result or stopping.allows(run)))
        reasons = Counter(stopping.why_not(run) for run in held if self._by_name or stopping.may_need(run))
        for why, runs in () if launch.scheduler.stopped else sorted(reasons.items()):
            launch.events.say(f"! {counted(runs, 'run')} not launched: {why}.")
        page = archive.synthesis(".html", self._graph.reference)
        if self._rendered and page.exists() and not launch.signal:
            launch.events.say(report.ending(archive, self._graph.reference))
            self._failed |= not launch.measures.complete
