"""What the steps of one pass over the graph share."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from trysquare.archive.names import slugs
from trysquare.archive.records import Measures
from trysquare.errors import Interrupted, explain
from trysquare.measuring.budget import Budget
from trysquare.measuring.launch import Launch
from trysquare.measuring.measurer import Measurer
from trysquare.measuring.plan import Plan, Wishes
from trysquare.measuring.recording import settle
from trysquare.measuring.spending import Spending
from trysquare.spec.model import Run

Step = dict[str, Any]


class Request(Struct, frozen=True):
    wishes: Wishes = Wishes()
    budgets: Sequence[Budget] = ()
    rescore: bool = False
    reference: str | None = None
    pages: bool = False


class Graph:
    def __init__(self, launch: Launch, request: Request, *, executes: bool = True) -> None:
        self.launch = launch
        self.request = request
        self.experiment = launch.experiment
        self.archive = launch.archive
        # The plan must be made from an archive that no one else is changing.
        if executes and self.archive.exists and not launch.taken:
            launch.take()
            settle(launch)
        self.plan = Plan(self.experiment, self.archive, request.wishes)
        self.spending = Spending(launch, self.plan, request.budgets)
        self.measurer = Measurer(launch, self.plan, self.spending)
        self.measures: Measures | None = None
        """Once collected."""
        self.launched: set[Run] = set()
        self.held: list[Run] = []
        """The runs that a step was reached for, and that the planned looks did not let start."""
        self.refused = False
        """Whether preflight turned the launch away, after which no step does anything."""
        self.rendered = False
        self._cells = self.archive.cell_folders(self.experiment.cells)
        self.task_names = slugs(self.experiment.tasks)
        self._here = os.getcwd() + os.sep  # noqa: PTH109

    @cached_property
    def scored_runs(self) -> list[Run]:
        """The declared runs, and those of cells that are no longer declared but stay in the tables."""
        kept = (entry.run for entry in self.plan.kept.values())
        stale = [
            run for run in kept if run.cell not in self.experiment.cells and run.task in self.experiment.tasks
        ]
        return self.plan.runs + stale

    def show_progress(self) -> None:
        """Starts the bar, or starts it again, over the runs that may still be paid for."""
        needed = filter(self.plan.horizon.may_need, self.plan.pending)
        self.launch.screen.stop_bar()
        self.launch.screen.start_bar("measuring", sum(run not in self.launched for run in needed))

    def name(self, run: Run) -> str:
        return ":".join(filter(None, (self._cells[run.cell], self.task_names[run.task], str(run.repetition))))

    def target(self, path: str | os.PathLike[str]) -> str:
        """doit knows a target only as it is declared, so declare it as a user would type it."""
        return os.fspath(path).removeprefix(self._here)

    def step(self, basename: str, work: Callable[..., object], *arguments: object, **keys: Any) -> Step:
        """A failure halts the launch. doit sees a success, or it would skip the report."""

        def action() -> None:
            try:
                if not (self.launch.signal or self.refused):
                    work(*arguments)
            except Interrupted:
                pass
            except Exception as error:
                self.launch.halt(explain(error))

        # Capturing swaps the global sys.stdout, which threads cannot share.
        return {"basename": basename, "actions": [action], "io": {"capture": False}, **keys}
