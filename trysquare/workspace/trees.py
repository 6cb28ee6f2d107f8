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

    def _move_anchor(self, name: str) -> None:
        """Point a path that `setup` recorded at this copy. Both are as long, so binary files stay whole."""
        old, new, path = os.fsencode(self.template.tree), os.fsencode(self.path), self.path / name
        file = self.template.file(name)
        assert file
        if len(old) == len(new):
            with file.open() as stream:
                File(file.mode, stream.read().replace(old, new)).put(self.path, name)
            shutil.copystat(self.template.tree / name, path, follow_symlinks=False)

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
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, template: Template) -> Iterator[Tree]:
        """After an error the tree stays as it is: it may hold paid work that is not recorded yet."""
        with self._lock:
            tree = next((tree for tree in self._idle if tree.template is template), None)
            if tree:
                self._idle.remove(tree)
        tree = tree or Tree.copy(template, self._folder / secrets.token_hex(8) / "tree")
        yield tree
        try:
            tree.reset()
        except OSError:
            remove(tree.path.parent)
            return
        with self._lock:
            self._idle.append(tree)
            oldest = self._idle.pop(0) if len(self._idle) > self._most else None
        if oldest:
            remove(oldest.path.parent)

    def close(self) -> None:
        folders = [tree.path.parent for tree in self._idle]
        # Side by side: for a large repository this is a good part of a short launch.
        for removal in [
            subprocess.Popen(["rm", "-rf", folder], stderr=subprocess.DEVNULL) for folder in folders
        ]:
            removal.wait()
        self._idle.clear()
