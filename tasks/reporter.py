"""The start and the end of a pass, which doit reports on its main thread."""

import os
import signal
import threading
from collections import Counter
from typing import Any

from doit.reporter import ZeroReporter

from trysquare import report
from trysquare.errors import Refusal, explain
from trysquare.measuring import wording

from .collect import save_measures
from .graph import Graph

_PATIENCE = 10


class Reporter(ZeroReporter):  # type: ignore[misc]
    def __init__(self, graph: Graph) -> None:
        super().__init__(None, {})
        self._graph = graph
        self._launch = graph.launch
        self._by_name = False

    def initialize(self, tasks: dict[str, Any], selected: list[str]) -> None:
        self._by_name = "matrix" not in selected
        if not selected:
            self._launch.halt("No step has such a name. See: doit list --all")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _: object) -> None:
        # Leaving at once is safe too: supervisors end the agents, and the next launch records what they left.
        if self._launch.signal:
            os._exit(128 + number)
        self._launch.interrupt(number)
        self._graph.measurer.admission.close()
        deadline = threading.Timer(_PATIENCE, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()

    def add_failure(self, task: Any, failure: Any) -> None:
        self._launch.halt(f"The step {task.name} failed: {failure.get_msg()}")

    def runtime_error(self, message: str) -> None:
        self._launch.halt(message)

    def complete_run(self) -> None:
        launch = self._launch
        launch.screen.stop_bar()
        try:
            done = self._conclude()
        except (Refusal, OSError) as error:
            launch.halt(explain(error))
            done = False
        for fault in launch.faults:
            launch.screen.complain(fault)
        if launch.signal:
            launch.screen.complain("Interrupted. Finished runs are kept; `trysquare run` resumes.")
            raise SystemExit(128 + launch.signal)
        if launch.faults or not done:
            raise SystemExit(1)

    def _conclude(self) -> bool:
        """Whether all that was asked for is there."""
        graph, screen = self._graph, self._launch.screen
        if graph.launched and not self._launch.stopping:
            graph.archive.overwriting.unlink(missing_ok=True)
        if self._launch.dirty:
            save_measures(graph)
        waiting = self._explain_held()
        reference = graph.request.reference
        page = graph.archive.synthesis(".html", reference)
        if graph.rendered and graph.measures and page.exists() and not self._launch.signal:
            screen.say(
                f"\n{report.summary(graph.archive, reference).rstrip()}\n\nReport: {wording.shown(page)}"
            )
            return graph.measures.complete
        failed = graph.measures and any(row.state == "validator_failed" for row in graph.measures.rows)
        return not (failed or waiting) and all(self._launch.entry(run).result for run in graph.launched)

    def _explain_held(self) -> bool:
        """Whether some run still waits for a look. One that a stop spared is news only if it was named."""
        held, horizon = set(self._graph.held), self._graph.plan.horizon
        waiting = set(filter(horizon.may_need, held))
        reasons = Counter(map(horizon.why_not, held if self._by_name else waiting))
        if not self._launch.stopping:
            for why, runs in sorted(reasons.items()):
                self._launch.screen.say(f"! {wording.count(runs, 'run')} not launched: {why}.")
        return bool(waiting)
