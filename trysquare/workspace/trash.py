"""Removes folders in the background, so that no run and no report waits for that."""

import secrets
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from trysquare.workspace.files import remove

_SECONDS_BETWEEN = 0.5
"""Folders that come faster than this are removed together, by one process."""


class Trash:
    """Any thread may use it. Whatever it is given must be on the same file system as `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: list[str] = []
        self._removals: list[subprocess.Popen[bytes]] = []
        self._emptied_at = 0.0
        self._lock = threading.Lock()

    def put(self, path: Path, *, large: bool = False) -> None:
        """Take the folder away at once. A `large` one gets a process of its own."""
        with self._lock, suppress(FileNotFoundError):
            if not self._waiting:
                self._folder.mkdir(exist_ok=True)
            self._waiting.append(str(path.rename(self._folder / secrets.token_hex(8))))
            if large or time.monotonic() > self._emptied_at + _SECONDS_BETWEEN:
                self._empty()

    def _empty(self) -> None:
        self._removals = [removal for removal in self._removals if removal.poll() is None]
        command = ["rm", "-rf", *self._waiting]
        self._removals.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True))
        self._waiting, self._emptied_at = [], time.monotonic()

    def close(self) -> None:
        if self._waiting:
            self._empty()
        while self._removals:
            self._removals.pop().wait()
        # rm leaves what lies in read-only folders.
        remove(self._folder)
