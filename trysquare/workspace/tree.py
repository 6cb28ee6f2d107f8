"""Makes private copies of a template.

A copy costs as much as the repository is large, so each is used again: whatever was touched is put back
from the template. An overlay mount would be cheaper still, but renaming a folder fails on one.
"""

import mmap
import os
import shutil
import stat
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from trysquare.errors import DamagedTree
from trysquare.workspace.files import File, Stamp, differing, must_exist, remove, scan, stamp, system
from trysquare.workspace.template import Template


class Tree:
    """A tree is a copy of a template, in a folder of its own beside a marker file.

    An agent has no reason to leave its tree, while a cleaner of temporary files takes the marker too.
    That is how files that a cleaner removed are told from files that the agent deleted.
    """

    def __init__(self, template: Template, path: Path, pristine: dict[str, Stamp]) -> None:
        self.template = template
        self.path = path
        self._marker = path.with_name("marker")
        self._pristine = pristine
        self._listed: dict[str, int] = {}
        self._final: dict[str, Stamp] | None = None
        self._touched: set[str] = set()
        self._in_doubt: set[str] = set()
        self.finished_at = self.scan_seconds = 0.0

    @classmethod
    @must_exist()
    def copy(cls, template: Template, path: Path) -> "Tree":
        tree = cls(template, path, {})
        path.parent.mkdir(parents=True)
        # The marker is as old as the oldest file, so no cleaner that goes by age takes that file alone.
        tree._marker.touch()
        os.utime(tree._marker, ns=template.oldest_times)
        try:
            system("cp", "-a", template.tree, path)
        except OSError:
            template.check()
            tree._marker.lstat()
            raise
        for name in template.anchored:
            tree._restore(name)
        tree._pristine = scan(path)
        _let_clock_tick(path.parent)
        if not tree.is_whole():
            raise DamagedTree(f"Files were removed while {template.tree} was being copied.")
        return tree

    @classmethod
    def left_behind(cls, template: Template, path: Path) -> "Tree":
        """Open a tree that a dead launch left behind. Every file in it counts as touched."""
        return cls(template, path, dict.fromkeys(template.stamps, (0, 0, 0)))

    def is_whole(self) -> bool:
        """Say whether this tree, which nobody is using, still has all of its files."""
        return self._marker.exists() and self.template.is_all_in(self.path, self._listed)

    def finish(self, *, again: bool = False) -> dict[str, Stamp]:
        """Return the stamps of all paths, or raise DamagedTree. Nothing may write to the tree after this."""
        if self._final is None or again:
            self.finished_at, start = time.monotonic(), time.thread_time()
            with must_exist():
                moves_ctime, moves_atime = _effects_of_mmap(self.path.parent.parent)
                stamps = scan(self.path, None if moves_ctime else self._in_doubt)
                if not (moves_ctime or moves_atime):
                    self._in_doubt = set(stamps)
                self.scan_seconds = time.thread_time() - start
                self._touched = differing(self._pristine, stamps)
                if missing := {name for name in self._touched if name not in stamps}:
                    # A cleaner that has yet to reach the marker is still removing files.
                    if stamps.keys() - scan(self.path).keys():
                        raise DamagedTree(f"Something outside the launch is removing files from {self.path}.")
                    # An agent does not delete the template's file along with its own.
                    for name in missing & self.template.stamps.keys():
                        os.lstat(self.template.tree / name)
                self._marker.lstat()
            self._final = stamps
        return self._final

    def touched(self) -> set[str]:
        """Return the paths that may differ from the template's.

        Where an edit through mmap would leave no stamp, each file that one could have reached is compared.
        """
        stamps = self.finish()
        for name in self._in_doubt - self._touched:
            if stat.S_ISREG(stamps[name][0]) and (file := File.at(self.path, name, stamps)):
                if file.same_as(self.original(name)):
                    # The kernel records an access only while the last one is no later than the last change.
                    path = f"{self.path}/{name}"
                    os.utime(path, ns=(stamps[name][2], os.lstat(path).st_mtime_ns))
                    self._pristine[name] = stamp(os.lstat(path))
                else:
                    self._touched.add(name)
        self._in_doubt = set()
        return self._touched

    def reset(self) -> None:
        touched, final = self.touched(), self.finish()
        self._final = None
        for name in sorted(touched & final.keys(), reverse=True):
            if not (_is_folder(final, name) and _is_folder(self._pristine, name)):
                remove(self.path / name)
        for name in sorted(touched & self._pristine.keys()):
            path = self.path / name
            if _is_folder(self._pristine, name):
                path.mkdir(exist_ok=True)
                path.chmod(stat.S_IMODE(self._pristine[name][0]) | stat.S_IRWXU)
            else:
                self._restore(name)
            self._pristine[name] = stamp(path.lstat())
        if touched or not _effects_of_mmap(self.path.parent.parent)[0]:
            _let_clock_tick(self.path.parent)

    def original(self, name: str) -> File | None:
        """Return the template's file. A path that `setup` recorded in it is made to point at this copy."""
        file = self.template.file(name)
        if not (file and name in self.template.anchored):
            return file
        with file.open() as stream:
            data, old, new = stream.read(), bytes(self.template.tree), bytes(self.path)
        # A path of another length would break a binary file.
        return File(file.mode, data.replace(old, new)) if len(old) == len(new) or b"\0" not in data else file

    def _restore(self, name: str) -> None:
        if (file := self.original(name)) and name in self.template.anchored:
            file.put(self.path, name)
            shutil.copystat(self.template.tree / name, self.path / name, follow_symlinks=False)
        else:
            shutil.copy2(self.template.tree / name, self.path / name, follow_symlinks=False)


def _is_folder(stamps: dict[str, Stamp], name: str) -> bool:
    return name in stamps and stat.S_ISDIR(stamps[name][0])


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
def _effects_of_mmap(folder: Path) -> tuple[bool, bool]:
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
