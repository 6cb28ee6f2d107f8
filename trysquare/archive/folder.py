"""One matrix's folder."""

import fcntl
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec

from trysquare.archive.files import read_record, write, write_record
from trysquare.archive.names import slugs
from trysquare.archive.records import Looks, MatrixState, Row
from trysquare.archive.run_folder import RunFolder, subfolders
from trysquare.archive.scenario import Scenario
from trysquare.errors import Refusal
from trysquare.spec.model import Contents, Experiment, Inputs, Run, digest

_RUN_ID = re.compile(r"[0-9a-f]{16}")
# So that a committed archive comes back whole and byte for byte, whatever the repository's own rules.
_GIT_FILES = {".gitattributes": b"* -text\n", ".gitignore": b"!*\n.lock\n"}


class Archive:
    """Every method that changes a record first takes the reports down, so none looks current."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder = Path(os.path.abspath(folder))  # noqa: PTH100 - also folds `..`
        self.measures_file = folder / "measures.json"
        self.state_file = folder / "state.json"
        self.events_file = folder / "events.jsonl"
        self.pages = folder / "pages"
        self.exports = folder / "export"
        self._looks_file = folder / "looks.json"
        self._scenario_file = folder / "scenario.json"
        self._runs_folder = folder / "runs"
        self._inputs = folder / "inputs"
        self._superseded = folder / "superseded"
        self.overwriting = self._superseded / "unfinished"
        """This file exists from an `--overwrite` until a launch comes to its end."""
        self.changed = False
        """Whether a record has changed since the measures were last written."""
        self._invalidating = threading.Lock()

    @classmethod
    def of(cls, experiment: Experiment, out: Path) -> "Archive":
        return cls(out / experiment.folder_name)

    @classmethod
    def at(cls, folder: Path) -> "Archive | None":
        """Return the archive that `folder` is or lies in, or the only one that it holds."""
        around = (cls(path) for path in (folder, *folder.resolve().parents[:3]))
        if found := next((archive for archive in around if archive.measures_file.exists()), None):
            return found
        inside = sorted(path.parent for path in folder.glob("*/measures.json"))
        if len(inside) > 1:
            raise Refusal(
                f"{folder} holds several archives. Name one: {', '.join(path.name for path in inside)}."
            )
        return cls(inside[0]) if inside else None

    @classmethod
    def named(cls, folder: Path) -> "Archive":
        if archive := cls.at(folder.expanduser()):
            return archive
        raise Refusal(
            f"{folder} is no archive: it has no measures.json. Check the path, or run the scenario first."
        )

    def synthesis(self, suffix: str, reference: str | None = None) -> Path:
        """Return the path of the report, or of the second one against the cell `reference`."""
        tag = f"_ref-{slugs([reference])[reference]}" if reference else ""
        return self.folder / f"synthesis{tag}{suffix}"

    @property
    def exists(self) -> bool:
        return self._runs_folder.exists() and not self.measures_only

    @property
    def measures_only(self) -> bool:
        """Whether these are measures without our records of their runs, which nothing may write over.

        Published measures come so, and so do the folders of the earlier trysquare.
        """
        if not self.measures_file.exists():
            return False
        ours = self.state_file.exists() and b'"format"' in self.state_file.read_bytes()
        if not self._runs_folder.exists():
            return not ours or bool(self.read_rows())
        return not (
            ours or (self.folder / ".gitattributes").exists() or any(self._scan(str(self._runs_folder)))
        )

    @cached_property
    def runs(self) -> dict[str, RunFolder]:
        """Every run that was ever launched, by id."""
        self.read_state()  # A newer format is refused before anything is made of its layout.
        return {entry.run.id: entry for entry in self._scan(str(self._runs_folder))}

    def reread(self) -> None:
        self.__dict__.pop("runs", None)

    def cells(self) -> set[str]:
        if self.measures_only:
            return {row.cell for row in self.read_rows()}
        return {entry.run.cell for entry in self.runs.values()}

    def cell_folders(self, cells: Iterable[str]) -> dict[str, str]:
        """Return the folder name of each of these cells and of each archived one."""
        one_each = {entry.run.cell: entry for entry in self.runs.values()}
        filed = {cell: entry.folder.parent for cell, entry in one_each.items()}
        settled = {cell: folder.name for cell, folder in filed.items() if folder != self._runs_folder}
        return slugs([*cells, *sorted(filed)], settled)

    def new_run_folder(self, run: Run, cell_folder: str | None) -> RunFolder:
        """Return the place for a run. Without a `cell_folder`, its path does not give its cell away."""
        parent = f"{self._runs_folder}/{cell_folder}" if cell_folder else self._runs_folder
        return RunFolder(f"{parent}/{run.id}", run, self.invalidate_reports)

    def hide_cells(self) -> None:
        """Move every run out of its cell's folder, for a person who must score blind."""
        for entry in self.runs.values():
            if entry.folder.parent != self._runs_folder:
                entry.move(self._runs_folder / entry.run.id)
        self._drop_empty_cell_folders()

    def superseded(self) -> list[RunFolder]:
        return [entry for batch in subfolders(str(self._superseded)) for entry in self._scan(batch)]

    def supersede(self, entries: list[RunFolder]) -> None:
        taken = {Path(path).name for path in subfolders(str(self._superseded))}
        batch = next(str(number) for number in range(1, len(taken) + 2) if str(number) not in taken)
        for entry in entries:
            entry.move(self._superseded / batch / entry.folder.relative_to(self._runs_folder))
            del self.runs[entry.run.id]
        self._drop_empty_cell_folders()

    def _drop_empty_cell_folders(self) -> None:
        for path in subfolders(str(self._runs_folder)):
            if not any(Path(path).iterdir()):
                Path(path).rmdir()

    def smaller_matrices(self) -> list["Archive"]:
        """Return the archives of the same experiment at fewer repetitions, largest first."""
        own = self.folder.name.rpartition("_n")[2]
        return [archive for count, archive in self._siblings() if own.isdecimal() and count < int(own)]

    def _siblings(self) -> list[tuple[int, "Archive"]]:
        stem = self.folder.name.rpartition("_n")[0]
        names = (Path(path).name.rpartition("_n") for path in subfolders(str(self.folder.parent)))
        counts = sorted((int(n) for other, _, n in names if other == stem and n.isdecimal()), reverse=True)
        return [(count, Archive(self.folder.with_name(f"{stem}_n{count}"))) for count in counts]

    def nothing_measured(self) -> Refusal:
        counts = [str(count) for count, archive in self._siblings() if archive.folder != self.folder]
        advice = (
            f"For another of its matrices, add --repetitions {' or '.join(counts)}."
            if counts
            else "Run the scenario, or check -o."
        )
        return Refusal(f"Nothing has been measured in {self.folder}. {advice}")

    def keep_inputs(self, inputs: Inputs, contents: Contents) -> None:
        """Archive the files behind the digests, so that a run can be rebuilt without its scenario."""
        self._inputs.mkdir(exist_ok=True)
        for key in inputs.digests():
            if not (self._inputs / key).exists():
                write(self._inputs / key, contents[key], durable=True)

    def recall_inputs(self, inputs: Inputs, contents: Contents) -> None:
        for key in inputs.digests():
            if key not in contents.data:
                path = self._inputs / key
                if not path.is_file() or digest(data := path.read_bytes()) != key:
                    raise Refusal(f"{path} is missing or was edited. Restore it from a copy.")
                contents.add(data)

    def keep_hypothesis(self, text: str) -> None:
        write(self.folder / "hypothesis.md", text.encode())

    def read_rows(self) -> list[Row]:
        try:
            return msgspec.json.decode(self.measures_file.read_text("utf-8-sig"), type=list[Row])
        except FileNotFoundError:
            raise Refusal(f"{self.folder} has no measures.json. Run or render the scenario first.") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Refusal(f"{self.measures_file} is not an array of measured runs: {error}.") from None

    def write_rows(self, rows: Iterable[Row]) -> None:
        lines = b",\n".join(msgspec.json.encode(row) for row in rows)
        write(self.measures_file, b"[\n" + lines + b"\n]\n")
        self.changed = False

    def read_state(self) -> MatrixState | None:
        return read_record(self.state_file, MatrixState) if self.exists else None

    def write_state(self, state: MatrixState) -> None:
        write_record(self.state_file, state)

    def read_scenario(self) -> Scenario | None:
        return read_record(self._scenario_file, Scenario)

    def write_scenario(self, scenario: Scenario) -> None:
        write_record(self._scenario_file, scenario)

    def read_looks(self) -> Looks | None:
        return read_record(self._looks_file, Looks)

    def write_looks(self, looks: Looks | None) -> None:
        if looks == self.read_looks():
            return
        self.invalidate_reports()
        if looks:
            write_record(self._looks_file, looks, durable=True)
        else:
            self._looks_file.unlink(missing_ok=True)

    def invalidate_reports(self) -> None:
        """Take the reports down before a record changes, unless an earlier change has done so."""
        with self._invalidating:
            if not self.changed:
                self.drop_reports()
                self.changed = True

    def drop_reports(self) -> None:
        """Remove the reports and all that was made beside them. A report that another tool wrote is kept."""
        foreign = self.measures_only and not any(self.folder.glob("synthesis*.json"))
        for path in list(self.folder.glob("synthesis*")):
            if foreign and not (kept := path.with_name(f"earlier-{path.name}")).exists():
                path.rename(kept)
            elif path.suffix in {".md", ".html", ".json"}:
                path.unlink()
        for folder in (self.pages, self.exports):
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the archive if need be, and be its only writer. The kernel frees a dead holder's lock."""
        self._runs_folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".lock").open("a") as file:
            # `is_locked` holds the lock for an instant, which must not turn a launch away.
            if not any(_try_lock(file.fileno(), fcntl.LOCK_EX, wait) for wait in (0, 0.05, 0.2)):
                raise Refusal(
                    f"{self.folder} is in use by another trysquare. Wait for it to end; "
                    "`trysquare status` shows how far it is."
                )
            for name, data in _GIT_FILES.items():
                if not (self.folder / name).exists():
                    write(self.folder / name, data)
            yield

    def is_locked(self) -> bool:
        try:
            with (self.folder / ".lock").open() as file:
                return not _try_lock(file.fileno(), fcntl.LOCK_SH, 0)
        except FileNotFoundError:
            return False

    def _scan(self, runs: str) -> Iterator[RunFolder]:
        """Yield the runs, which lie in their cell's folder or, when scored blind, straight in `runs`."""
        for path in subfolders(runs):
            if _RUN_ID.fullmatch(path.rpartition(os.sep)[2]) and (
                entry := RunFolder.read(path, self.invalidate_reports)
            ):
                yield entry
            else:
                yield from filter(
                    None, (RunFolder.read(run, self.invalidate_reports) for run in subfolders(path))
                )


def _try_lock(descriptor: int, kind: int, wait: float) -> bool:
    time.sleep(wait)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
