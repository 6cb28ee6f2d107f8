"""Turns the steps that doit starts and ends into the events that say how far a launch is."""

from collections import defaultdict
from typing import Any

from trysquare.launch import standing
from trysquare.launch.events import ScoringStarted
from trysquare.spec.model import Run

from .graph import Graph


class Progress:
    """A launch that pays for nothing has no such events."""

    def __init__(self, graph: Graph, tasks: dict[str, Any], selected: list[str]) -> None:
        self._launch = graph.launch
        self._runs = {name: run for run, name in graph.names.items()}
        self._counted: set[Run] = set()
        self._left: dict[Run, set[str]] = defaultdict(set)
        """These steps of each run have yet to end."""
        reached, pending = set(), list(selected)
        while pending:
            if (name := pending.pop()) not in reached:
                reached.add(name)
                pending += [*tasks[name].task_dep, *tasks[name].setup_tasks]
                if run := self._run_of(name):
                    self._left[run].add(name)

    def started(self, step: str) -> None:
        kind, _, name = step.partition(":")
        run = self._run_of(step) if kind == "score" else None
        if kind == "_score":
            run = self._runs.get(name.rpartition(":")[0])
        if run and self._launch.events.is_recording and self._launch.folder(run).result:
            self._launch.events.emit(ScoringStarted(run))

    def ended(self, step: str) -> None:
        launch, run = self._launch, self._run_of(step)
        if run:
            self._left[run].discard(step)
        if not launch.events.is_recording:
            return
        if step == "preflight" or step.startswith("look:"):
            event, self._counted = standing.planned(launch, self._left)
            launch.events.emit(event)
        elif run and not self._left[run] and run not in self._counted and launch.folder(run).result:
            self._counted.add(run)
            launch.events.emit(standing.scored(launch, run))

    def _run_of(self, step: str) -> Run | None:
        kind, _, name = step.partition(":")
        return self._runs.get(name) if kind in ("measure", "score", "judge") else None
