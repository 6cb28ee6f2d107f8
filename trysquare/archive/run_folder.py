"""One run's folder."""

import os
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from trysquare.archive.files import copy_files, read_record, write_record
from trysquare.archive.records import Attempt, Configuration, Result, Score, Transcript
from trysquare.errors import Refusal
from trysquare.spec.model import Run


class RunFolder:
    """The records of one run, read once and kept in step with what is written."""

    def __init__(
        self, folder: str, run: Run, changing: Callable[[], None], result: Result | None = None
    ) -> None:
        """`changing` is called before each write, so that the archive can take its reports down."""
        self._changing = changing
        self._folder = folder
        self._scores: dict[str, Score | None] = {}
        self.run = run
        self.result = result

    @classmethod
    def read(cls, folder: str, changing: Callable[[], None]) -> "RunFolder | None":
        if result := read_record(f"{folder}/run.json", Result):
            return cls(folder, result.run, changing, result)
        attempts = _read_attempts(folder)
        return cls(folder, attempts[0].run, changing) if attempts else None

    @property
    def folder(self) -> Path:
        return Path(self._folder)

    @property
    def patch(self) -> Path:
        return self.folder / "diff.patch"

    @property
    def base_patch(self) -> Path:
        """The patch that creates the files that `setup` wrote and the agent then changed, if any."""
        return self.folder / "base.patch"

    @property
    def session(self) -> Path:
        return self.folder / "session"

    @property
    def response(self) -> Path:
        return self.session / "response.txt"

    @property
    def validation(self) -> Path:
        return self.folder / "validation"

    @property
    def result_file(self) -> str:
        return f"{self._folder}/run.json"

    def score_file(self, validator: str) -> str:
        return f"{self._folder}/validation/{validator}.json"

    def attempt_folder(self, number: int) -> Path:
        return self.folder / "attempts" / str(number)

    @cached_property
    def configuration(self) -> Configuration:
        if record := read_record(f"{self._folder}/configuration.json", Configuration):
            return record
        raise Refusal(f"{self._folder} has lost its configuration.json. Restore it from a copy.")

    @cached_property
    def failures(self) -> list[Attempt]:
        """The attempts that gave no result."""
        if not self.result:
            return _read_attempts(self._folder)
        earlier = self.result.attempts - 1
        return _read_attempts(self._folder)[:earlier] if earlier else []

    @property
    def attempts(self) -> int:
        return self.result.attempts if self.result else len(self.failures)

    def transcript(self) -> Transcript:
        if record := read_record(self.session / "transcript.json", Transcript):
            return record
        raise Refusal(f"{self.session} has lost its transcript.json. Restore it from a copy.")

    def score(self, validator: str) -> Score | None:
        if validator not in self._scores:
            self._scores[validator] = read_record(self.score_file(validator), Score)
        return self._scores[validator]

    def save_score(self, validator: str, score: Score, *, output: str = "", durable: bool = False) -> None:
        """Record a validator's answer. `output` is what a failed one printed."""
        self._changing()
        self.validation.mkdir(exist_ok=True)
        log = self.validation / f"{validator}.log"
        if output:
            log.write_bytes(output.encode())
        else:
            log.unlink(missing_ok=True)
        write_record(Path(self.score_file(validator)), score, durable=durable)
        self._scores[validator] = score

    def save_judge_session(self, validator: str, session: Path) -> None:
        taken = len(list(self.validation.glob(f"{validator}.session-*")))
        copy_files(session, self.validation / f"{validator}.session-{taken + 1}")

    def save_attempt(self, attempt: Attempt) -> None:
        self._changing()
        earlier = [other for other in self.failures if other.number < attempt.number]
        folder = self.attempt_folder(attempt.number)
        folder.mkdir(parents=True, exist_ok=True)
        write_record(folder / "attempt.json", attempt, durable=attempt.scratch is None)
        self.failures = [*earlier, attempt]

    def save_failure(self, attempt: Attempt, files: Path) -> None:
        self._changing()
        copy_files(files, self.attempt_folder(attempt.number))
        self.save_attempt(attempt)

    def save_result(self, result: Result, configuration: Configuration, files: Path) -> None:
        """Copy the patch and the session from `files`, then write the record that says they are whole."""
        self._changing()
        copy_files(files, self.folder, link=True)
        write_record(self.folder / "configuration.json", configuration, durable=True)
        write_record(Path(self.result_file), result, durable=True)
        self.failures = self.failures[: result.attempts - 1]
        self.configuration, self.result = configuration, result
        own = self.attempt_folder(result.attempts)
        shutil.rmtree(own if self.failures else own.parent, ignore_errors=True)

    def copy_of(self, other: "RunFolder", origin: str) -> None:
        """Become a copy of a finished run of the matrix named `origin`."""
        assert other.result
        self._changing()
        draft = self.folder.with_name(f".{self.folder.name}")
        shutil.rmtree(draft, ignore_errors=True)
        copy_files(other.folder, draft)
        result = replace(other.result, carried_from=other.result.carried_from or origin)
        write_record(draft / "run.json", result)
        draft.rename(self.folder)
        self.result, self.failures, self._scores = result, other.failures, {}

    def move(self, folder: Path) -> None:
        self._changing()
        folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.rename(folder)
        self._folder = str(folder)


def subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as found:
            return [item.path for item in found if item.is_dir() and not item.name.startswith(".")]
    except FileNotFoundError:
        return []


def _read_attempts(folder: str) -> list[Attempt]:
    records = (read_record(f"{path}/attempt.json", Attempt) for path in subfolders(f"{folder}/attempts"))
    return sorted(filter(None, records), key=lambda attempt: attempt.number)
