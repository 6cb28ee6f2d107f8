"""Remembers what became of each commit that was tried, so that none is tried twice in the same way."""

from pathlib import Path

import msgspec

from trysquare.archive.files import write
from trysquare.errors import Refusal

KEPT = "kept"
FILE = "tasks/mined.json"


class TriedCommits:
    def __init__(self, path: Path, settings: str) -> None:
        self._path = path
        self._settings = settings
        try:
            data = path.read_bytes() if path.exists() else b"{}"
            self._outcomes = msgspec.json.decode(data, type=dict[str, tuple[str, str]])
        except msgspec.DecodeError as error:
            raise Refusal(f"{path} is damaged ({error}). Delete it, to try every commit again.") from None

    def get(self, task: str) -> str | None:
        settings, outcome = self._outcomes.get(task, ("", ""))
        return outcome if settings == self._settings or outcome == KEPT else None

    def was_steady(self, task: str, fingerprint: str) -> bool:
        """Say whether the task was kept after the very trial that has this fingerprint."""
        return self._outcomes.get(task) == (fingerprint, KEPT)

    def set(self, task: str, outcome: str, fingerprint: str) -> None:
        self._outcomes[task] = (fingerprint if outcome == KEPT else self._settings, outcome)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write(self._path, msgspec.json.encode(self._outcomes))
