"""Describes a folder that trees are made from, and notices when something else changes it."""

import os
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from trysquare.errors import DamagedTree
from trysquare.workspace.files import File, Stamp, must_exist, scan, stamp


class Layer:
    """A layer is a folder that no longer changes. A tree is a template's layer over an install's."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.built_at = tree
        self.anchored: Collection[str] = ()
        """These files hold the path `built_at`, as a virtual environment does where no sandbox hides it."""
        self._opened_at = time.time_ns()

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        return scan(self.tree)

    @must_exist()
    def file(self, name: str) -> File | None:
        """Return the file at this path, if the layer has one. Raise DamagedTree if it has changed."""
        if name in self.stamps and stamp(status := os.lstat(self.tree / name)) != self.stamps[name]:
            # A file that was linked from a package cache gets a new stamp with each further link to it.
            same = status.st_ino == self.stamps[name][1] and status.st_mtime_ns < self._opened_at
            if not same:
                raise DamagedTree(f"Something outside the run changed {self.tree / name}.")
        return File.at(self.tree, name, self.stamps)

    def holding_own_path(self, names: Iterable[str]) -> set[str]:
        files = ((name, File.at(self.tree, name, self.stamps)) for name in names)
        return {name for name, file in files if file and file.holds(bytes(self.built_at))}

    @cached_property
    def oldest_times(self) -> tuple[int, int]:
        """Return the earliest access time and the earliest modification time in the layer."""
        found = [os.lstat(f"{self.tree}/{name}") for name in self.stamps]
        return min(status.st_atime_ns for status in found), min(status.st_mtime_ns for status in found)


class Folders:
    """Notices that files were removed, by looking at folders alone."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._root = root
        self.entries: dict[str, list[str]] = {}
        """These are the paths that lie directly in each folder."""
        for name in filter(None, names):
            self.entries.setdefault(name.rpartition("/")[0], []).append(name)
        self._listed: dict[str, int] = {}

    def are_whole(self) -> bool:
        """Say whether each folder still has all its entries. One is listed only if it has changed."""
        with suppress(FileNotFoundError, NotADirectoryError):
            for folder, entries in self.entries.items():
                changed = os.lstat(path := f"{self._root}/{folder}").st_ctime_ns
                if self._listed.get(folder) != changed and len(os.listdir(path)) < len(entries):  # noqa: PTH208
                    return False
                self._listed[folder] = changed
            return True
        return False
