"""Lends trees to runs and scorings, and makes no more copies than are of use."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trysquare.errors import DamagedTree, Interrupted
from trysquare.workspace.files import clear, is_folder, remove
from trysquare.workspace.install import Install
from trysquare.workspace.template import Prepared, Template
from trysquare.workspace.trash import Trash
from trysquare.workspace.tree import Tree

_CORES = os.cpu_count() or 1
Group = Template | Install
"""The trees of one group can stand in for each other."""


class Trees:
    """Lends each tree to one user at a time, and keeps at most `most` idle."""

    def __init__(self, folder: Path, trash: Trash, most: int) -> None:
        self._trash = trash
        self._folder = folder
        self._most = most
        self._idle: list[Tree] = []
        self._out: Counter[Group] = Counter()
        self._copy_seconds: dict[Group, float] = {}
        self._enough_at: dict[Group, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def lend(self, template: Template, copied: Install | None = None) -> Iterator[Tree]:
        """Lend a clean tree, and raise DamagedTree if something else removes its files meanwhile.

        After any other error the tree stays as it is, since it may hold paid work that is not recorded yet.
        The files of `copied` are in the tree too.
        """
        template.check()
        group = copied or template
        tree, done = self._wait_for_idle(group, template), []
        try:
            if tree and not tree.is_whole():
                self._discard(tree)
                tree = None
            tree = tree or self._copy(template, copied)
            if tree.template is not template:
                tree.switch(template)
            lent_at = time.monotonic()
            try:
                yield tree
            except Exception as error:
                # Damage to the tree may be what caused the error.
                if not isinstance(error, Interrupted):
                    tree.finish(again=True)
                raise
            tree.finish()
            # Where scans take most of the time, one more tree would only wait for a processor.
            if self._out[group] >= _CORES and 3 * tree.scan_seconds > tree.finished_at - lent_at:
                self._enough_at[group] = time.monotonic()
            try:
                tree.reset()
                done.append(tree)
            except (OSError, DamagedTree):
                self._discard(tree)
        except DamagedTree:
            if tree:
                self._discard(tree)
            raise
        finally:
            with self._changed:
                self._out[group] -= 1
                self._idle += done
                oldest = self._idle.pop(0) if len(self._idle) > self._most else None
                self._changed.notify_all()
        if oldest:
            self._discard(oldest)

    def _wait_for_idle(self, group: Group, template: Template) -> Tree | None:
        """Take an idle tree, and wait for one as long as a copy would take. None means that a copy is due.

        With short runs on a large repository, copying at once costs half as much processor time again.
        """

        def idle() -> Tree | None:
            trees = (tree for tree in self._idle if (tree.copied or tree.template) is group)
            return max(trees, key=lambda tree: tree.template is template, default=None)

        with self._changed:
            self._changed.wait_for(lambda: group in self._copy_seconds or self._out[group] < _CORES)
            asked, patience = time.monotonic(), self._copy_seconds.get(group, 0)
            while not idle() and self._out[group] >= _CORES:
                if (left := max(asked, self._enough_at.get(group, 0)) + patience - time.monotonic()) <= 0:
                    break
                self._changed.wait(left)
            self._out[group] += 1
            if tree := idle():
                self._idle.remove(tree)
            return tree

    def _copy(self, template: Template, copied: Install | None) -> Tree:
        start = time.monotonic()
        # Where there is room, the path gets as long as the template's, so that it fits into binary files.
        room = len(bytes(template.tree)) - len(bytes(self._folder / "tree")) - 1
        tree = Tree.copy(template, self._folder / os.urandom(64).hex()[: max(8, room)] / "tree", copied)
        with self._changed:
            self._copy_seconds.setdefault(copied or template, time.monotonic() - start)
            self._changed.notify_all()
        return tree

    def set_up(self, template: Template, setup: Callable[[Path], None]) -> Prepared:
        """Run `setup` in a tree that holds the installed files, and move what it changed to the template."""
        aside = template.tree.with_suffix(".made")
        aside.mkdir()
        with self.lend(template.unprepared(), template.install) as tree:
            setup(tree.path)
            touched, final = sorted(tree.touched()), tree.finish()
            for number, name in enumerate(touched):
                if name in final and not is_folder(final, name):
                    (tree.path / name).rename(aside / str(number))
        for number, name in enumerate(touched):
            if name not in final:
                if is_folder(final, name.rpartition("/")[0]):
                    remove(template.tree / name)
            elif not is_folder(final, name):
                (aside / str(number)).rename(clear(template.tree, name))
            elif not is_folder(template.stamps, name):
                clear(template.tree, name).mkdir()
        aside.rmdir()
        assert template.install
        return Prepared(tree.path, {n for n in touched if n not in final and n in template.install.stamps})

    def close(self) -> None:
        """Give up the idle trees. The pool can still be used afterwards."""
        with self._changed:
            idle, self._idle = self._idle, []
        for tree in idle:
            self._discard(tree)

    def _discard(self, tree: Tree) -> None:
        self._trash.put(tree.path.parent, large=True)
