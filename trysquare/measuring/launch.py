"""One process's hold on an archive: the lock, the site, and the means to stop."""

import threading
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from trysquare.archive.folder import Archive
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.measuring.attempt import SENT, Order, Product, perform, recover
from trysquare.measuring.images import check_unchanged, image_of
from trysquare.measuring.plan import Plan
from trysquare.measuring.readiness import machine_problems, needs, unmet
from trysquare.measuring.screen import Screen
from trysquare.measuring.site import Site
from trysquare.spec.model import Experiment, Run

if TYPE_CHECKING:
    from trysquare.measuring.remote import Remote


class Launch:
    """Use as a context manager. It writes nothing until `take` is called."""

    def __init__(self, experiment: Experiment, archive: Archive, screen: Screen) -> None:
        self.experiment = experiment
        self.archive = archive
        self.screen = screen
        self.site = Site.of(experiment, archive.folder)
        self.taken = False
        self.faults: list[str] = []
        """Why the launch stops early."""
        self.signal = 0
        self.dirty = False
        """Whether a record has changed since the measures were collected."""
        self._lock = threading.Lock()
        self._exits = ExitStack()
        self._folders: dict[str, str] | None = None
        self._remote: Remote | None = None
        screen.on_closed = lambda: self.halt("The output was closed, so no more runs were launched.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.taken = False
        self._exits.close()

    def take(self) -> None:
        """Lock the archive, creating it if need be."""
        if not self.taken:
            self._exits.enter_context(self.archive.locked())
            self._exits.enter_context(self.site)
            self.taken = True
            self.archive.reread()

    def take_existing(self) -> None:
        if not self.archive.exists:
            raise self.archive.nothing_measured()
        self.take()

    def problems(self, cells: Collection[str]) -> list[str]:
        """What is missing, where the runs execute, to launch these cells."""
        experiment, site = self.experiment, self.site
        if not site.machine.cluster:
            return list(machine_problems(experiment, site.sandbox, cells))
        found = self.remote().problems(needs(experiment, cells, judges=False)) if cells else []
        if any(validator.judge for validator in experiment.validators):
            found += unmet(needs(experiment, cells, runs=False), site.machine, site.sandbox)
        return found

    def check_image(self, plan: Plan) -> None:
        """Refuse an image that was rebuilt under its name. One that is missing is among the `problems`."""
        experiment, image = self.experiment, image_of(self.experiment)
        paid = [*plan.kept.values(), *(entry for entry, _ in plan.carried.values())] if image else []
        if not (image and (paid := [entry for entry in paid if entry.run.cell in experiment.cells])):
            return
        present = None
        if not self.site.machine.cluster:
            present = self.site.sandbox.identify(image) and self.site.image(image)
        # A dry run, which takes no archive, stays off the network.
        elif plan.wanted and (self.taken or plan.carried):
            self.problems({run.cell for run in plan.wanted})
            present = self.remote().image
        if present:
            check_unchanged(image, present, paid)

    def remote(self) -> "Remote":
        """Connects, the first time."""

        def connect() -> "Remote":
            from trysquare.measuring.remote import Remote

            self._remote = Remote(self.site, self.screen.say)
            self._remote.pool.stopping = bool(self.signal)
            self._exits.callback(self._remote.close)
            return self._remote

        return self.site.once("cluster", connect)

    def perform(self, order: Order, folder: Path) -> Product:
        if self.site.machine.cluster:
            return self.remote().perform(order, folder, lambda: self.stopping)
        return perform(self.site, order, folder)

    def recover(self, folder: Path) -> Product | None:
        """Finish an attempt whose launch died, wherever it was performed."""
        if (product := recover(self.site, folder, self.archive.recall_inputs)) or not (
            folder / SENT
        ).exists():
            return product
        if not self.site.machine.cluster:
            raise Refusal("It went to a cluster, and the config no longer has [cluster].")
        return self.remote().recover(folder)

    @property
    def stopping(self) -> bool:
        return bool(self.faults or self.signal)

    def halt(self, why: str) -> None:
        """Start nothing more. Runs in flight are paid for, so they go on to their end."""
        if why not in self.faults:
            self.faults.append(why)

    def interrupt(self, signal: int) -> None:
        self.signal = signal
        if self.taken:
            self.site.processes.stop()
        if self._remote:
            self._remote.pool.stopping = True

    def changing(self) -> None:
        """Call before writing a record."""
        with self._lock:
            if not self.dirty:
                self.archive.drop_reports()
                self.dirty = True

    @property
    def blind(self) -> bool:
        """A person who scores a run must not read its cell in its path."""
        return any(validator.mode == "form" for validator in self.experiment.validators)

    def entry(self, run: Run) -> RunFolder:
        """Where the run is, or will be."""
        if entry := self.archive.entries.get(run.id):
            return entry
        if self._folders is None:
            self._folders = self.archive.cell_folders(self.experiment.cells)
        return RunFolder(self.archive.run_folder(run, None if self.blind else self._folders[run.cell]), run)

    def file_blind(self) -> None:
        """For runs measured before the scenario had a form."""
        for entry in self.archive.entries.values() if self.blind else ():
            if entry.folder != (folder := self.archive.folder / self.archive.run_folder(entry.run, None)):
                self.changing()
                entry.move(folder)
        if self.dirty:
            self.archive.drop_empty_cell_folders()
