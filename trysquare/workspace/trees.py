"""Private copies of a template.

A copy costs as much as the repository is large, so each is used again: whatever was touched is put back
from the template. An overlay mount would be cheaper still, but renaming a folder fails on one.
"""

import os
import shutil
import stat
import time
from pathlib import Path

from trysquare.workspace.files import File, Stamp, differing, remove, scan, stamp, system
from trysquare.workspace.template import Template


class Tree:
    def __init__(self, template: Template, path: Path, pristine: dict[str, Stamp]) -> None:
        self.template = template
        self.path = path
        self._pristine = pristine
        self._final: tuple[set[str], dict[str, Stamp]] | None = None
        self.finished_at = self.scan_seconds = 0.0

    @classmethod
    def copy(cls, template: Template, path: Path) -> "Tree":
        path.parent.mkdir(parents=True)
        system("cp", "-a", template.tree, path)
        tree = cls(template, path, {})
        for name in template.anchored:
            tree._move_anchor(name)
        tree._pristine = scan(path)
        tree._let_clock_tick()
        return tree

    @classmethod
    def left_behind(cls, template: Template, path: Path) -> "Tree":
        """By a launch that died. With no stamps of its own, every file counts as touched."""
        return cls(template, path, dict.fromkeys(template.stamps, (0, 0, 0)))

    def finish(self) -> tuple[set[str], dict[str, Stamp]]:
        """The touched paths, and the stamps of all. Nothing may write to the tree after this."""
        if self._final is None:
            self.finished_at, start = time.monotonic(), time.thread_time()
            stamps = scan(self.path)
            self._final = differing(self._pristine, stamps), stamps
            self.scan_seconds = time.thread_time() - start
        return self._final

    def reset(self) -> None:
        touched, final = self.finish()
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
                shutil.copy2(self.template.tree / name, path, follow_symlinks=False)
                if name in self.template.anchored:
                    self._move_anchor(name)
            self._pristine[name] = stamp(path.lstat())
        if touched:
            self._let_clock_tick()

    def original(self, name: str) -> File | None:
        """The template's file, with a path that `setup` recorded in it pointing at this copy instead."""
        file = self.template.file(name)
        if not (file and name in self.template.anchored):
            return file
        # Both paths are as long, so binary files stay whole.
        with file.open() as stream:
            return File(file.mode, stream.read().replace(bytes(self.template.tree), bytes(self.path)))

    def _move_anchor(self, name: str) -> None:
        if file := self.original(name):
            file.put(self.path, name)
            shutil.copystat(self.template.tree / name, self.path / name, follow_symlinks=False)

    def _let_clock_tick(self) -> None:
        """A write within the same tick of the file system's clock as the copy would keep its stamp."""
        clock = self.path.parent
        os.utime(clock)
        start = clock.stat().st_ctime_ns
        while True:
            os.utime(clock)
            if clock.stat().st_ctime_ns != start:
                return
            time.sleep(0.001)


def _is_folder(stamps: dict[str, Stamp], name: str) -> bool:
    return name in stamps and stat.S_ISDIR(stamps[name][0])
