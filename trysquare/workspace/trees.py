"""Private copies of a template.

A copy costs as much as the repository is large, so each is used again: whatever was touched is put back
from the template. An overlay mount would be cheaper still, but renaming a folder fails on one.
"""

import os
import secrets
import shutil
import stat
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trysquare.workspace.files import File, Stamp, differing, remove, scan, stamp, system
from trysquare.workspace.template import Template


class Tree:
    def __init__(self, template: Template, path: Path, pristine: dict[str, Stamp]) -> None:
        self.template = template
        self.path = path
        self._pristine = pristine
        self._final: dict[str, Stamp] | None = None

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
            self._final = scan(self.path)
        return differing(self._pristine, self._final), self._final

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


class Trees:
    """Lends each tree to one user at a time, and keeps at most `most` idle."""

    def __init__(self, folder: Path, most: int) -> None:
        self._folder = folder
        self._most = most
        self._idle: list[Tree] = []
        self._out: Counter[Template] = Counter()
        self._copy_seconds: dict[Template, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def lend(self, template: Template) -> Iterator[Tree]:
        """After an error the tree stays as it is: it may hold paid work that is not recorded yet."""
        tree, done = self._wait_for_idle(template), []
        try:
            tree = tree or self._copy(template)
            yield tree
            try:
                tree.reset()
                done.append(tree)
            except OSError:
                remove(tree.path.parent)
        finally:
            with self._changed:
                self._out[template] -= 1
                self._idle += done
                oldest = self._idle.pop(0) if len(self._idle) > self._most else None
                self._changed.notify_all()
        if oldest:
            remove(oldest.path.parent)

    def _wait_for_idle(self, template: Template) -> Tree | None:
        """As long as a copy would take, which never costs more than twice the better choice."""

        def idle() -> Tree | None:
            return next((tree for tree in self._idle if tree.template is template), None)

        with self._changed:
            self._changed.wait_for(lambda: template in self._copy_seconds or not self._out[template])
            patience = self._copy_seconds.get(template, 0)
            self._changed.wait_for(lambda: idle() or not self._out[template], patience)
            self._out[template] += 1
            if tree := idle():
                self._idle.remove(tree)
            return tree

    def _copy(self, template: Template) -> Tree:
        start = time.monotonic()
        tree = Tree.copy(template, self._folder / secrets.token_hex(8) / "tree")
        with self._changed:
            self._copy_seconds.setdefault(template, time.monotonic() - start)
            self._changed.notify_all()
        return tree

    def close(self) -> None:
        folders = [tree.path.parent for tree in self._idle]
        # Side by side: for a large repository this is a good part of a short launch.
        for removal in [
            subprocess.Popen(["rm", "-rf", folder], stderr=subprocess.DEVNULL) for folder in folders
        ]:
            removal.wait()
        self._idle.clear()
