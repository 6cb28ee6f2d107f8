"""Makes sure that a write to a tree shows in its stamps, and finds those of a large tree quickly."""

import mmap
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from trysquare.workspace.files import Stamp, folders_above, scan

LARGE = 1000
"""From this many files on, `find` is asked which folders to look at. It is faster, and runs beside us."""


class Watch:
    """A watch begins when a tree is clean, and needs the folder above the tree to itself."""

    def __init__(self, root: Path, size: int) -> None:
        self._root = root
        self._since = None
        if size >= LARGE and _find_sees_every_write(root.parent.parent):
            self._since = root.with_name("since")
            self._since.touch()
        self._clock = _clock_offset()
        _let_clock_tick(root.parent)

    def stamps(self, known: dict[str, Stamp], entries: Mapping[str, list[str]]) -> dict[str, Stamp] | None:
        """Return the stamps of all paths, given those `known` at first, or None if a whole scan is due."""
        newer = _newer(self._root, self._since) if self._since else None
        # A write after the clock was set back would look older than the watch.
        if newer is None or _clock_offset() < self._clock - 0.001:
            return None
        suspects, passed_over = set(newer).union(*map(folders_above, newer)), set()

        def enter(folder: str, stamp: Stamp) -> bool:
            if folder not in suspects and known.get(folder) == stamp:
                passed_over.add(folder)
            return folder not in passed_over

        seen = scan(self._root, enter=enter)
        stamps, names = known | seen, [""]
        while names:
            if (name := names.pop()) not in seen:
                del stamps[name]
            names += () if name in passed_over else entries.get(name, ())
        return stamps


def _newer(root: Path, since: Path) -> list[str] | None:
    """Return the paths that changed after `since` was written, or None if `find` cannot tell."""
    command = ["find", str(root), "-cnewer", str(since), "-print0"]
    done = subprocess.run(command, capture_output=True, start_new_session=True)
    return (
        None if done.returncode else [n[len(str(root)) + 1 :] for n in os.fsdecode(done.stdout).split("\0")]
    )


def _clock_offset() -> float:
    return time.time() - time.monotonic()


def _let_clock_tick(folder: Path) -> None:
    """Wait for the file system's clock to move, since a write within the same tick would keep its stamp."""
    os.utime(folder)
    start = folder.stat().st_ctime_ns
    while True:
        os.utime(folder)
        if folder.stat().st_ctime_ns != start:
            return
        time.sleep(0.001)


@cache
def _find_sees_every_write(folder: Path) -> bool:
    """Try whether `find` is here and tells times within one second apart."""
    with tempfile.TemporaryDirectory(dir=folder) as name, suppress(FileNotFoundError):
        (since := Path(name, "since")).touch()
        _let_clock_tick(since.parent)
        since.with_name("later").touch()
        apart = "later" in (_newer(since.parent, since) or ()) and since.stat().st_mtime_ns % 10**9 > 0
        return apart and effects_of_mmap(folder)[0]
    return False


@cache
def effects_of_mmap(folder: Path) -> tuple[bool, bool]:
    """Try whether an edit through mmap moves a file's change time here, and whether its access time.

    On tmpfs only the second moves, and with `noatime` neither does.
    """
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"a")
        before = os.fstat(file.fileno())
        _let_clock_tick(folder)
        with suppress(OSError), mmap.mmap(file.fileno(), 1) as mapped:
            # It is a write to a page that was read first that goes unseen.
            mapped[0] += 1
        after = os.fstat(file.fileno())
    return after.st_ctime_ns != before.st_ctime_ns, after.st_atime_ns != before.st_atime_ns
