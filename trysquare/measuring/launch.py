"""One process's hold on an archive: the lock, the site, and the means to stop."""

import threading
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from trysquare.archive.entry import Entry
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.measuring.attempt import Order, Product, perform
from trysquare.measuring.readiness import machine_problems
from trysquare.measuring.screen import Screen
from trysquare.measuring.site import Site
from trysquare.spec.model import Experiment, Run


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
            raise Refusal(
                f"Nothing has been measured in {self.archive.folder}. "
                "Run the scenario first, or point to its matrix with -o and --repetitions."
            )
        self.take()

    def problems(self, cells: Collection[str]) -> list[str]:
        """What is missing, where the runs execute, to launch these cells."""
        return list(machine_problems(self.experiment, self.site.sandbox, cells))

    def perform(self, order: Order, folder: Path) -> Product:
        return perform(self.site, order, folder)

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

    def entry(self, run: Run) -> Entry:
        """Where the run is, or will be."""
        if entry := self.archive.entries.get(run.id):
            return entry
        if self._folders is None:
            self._folders = self.archive.cell_folders(self.experiment.cells)
        return Entry(self.archive.run_folder(run, None if self.blind else self._folders[run.cell]), run)

    def file_blind(self) -> None:
        """For runs measured before the scenario had a form."""
        for entry in self.archive.entries.values() if self.blind else ():
            if entry.folder != (folder := self.archive.folder / self.archive.run_folder(entry.run, None)):
                self.changing()
                entry.move(folder)
        if self.dirty:
            self.archive.drop_empty_cell_folders()
