"""Builds the prepared tree that every run of a task starts from."""

import copy
import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trysquare.errors import DamagedTree
from trysquare.spec.model import digest
from trysquare.workspace.files import REGULAR, File, differing, folders_above, must_exist, remove, scan
from trysquare.workspace.git import git, init, neutral_repository, paths
from trysquare.workspace.install import Install
from trysquare.workspace.layer import Folders, Layer
from trysquare.workspace.source import Source

_CONFIG = """\
[core]
\tlogAllRefUpdates = false
\tcheckStat = minimal
\ttrustctime = false
[gc]
\tauto = 0
[filter "lfs"]
\tprocess =
\tclean =
\tsmudge =
\trequired = false
[user]
\tname = agent
\temail = agent@localhost
"""
# A lock on the folder itself would be lost when a cleaner removes it.
_building: dict[Path, threading.Lock] = {}
_in_use: set[Path] = set()
"""These trees of templates may still be read by runs of this process, so none is built again in place."""


def check_out(source: Source, tree: Path, *, history: bool = True) -> None:
    """Make a repository of the etalon and its ancestors, with no later object, remote or path of ours."""

    def attempt() -> None:
        whole = source.whole()[0]
        commit = whole if history else _only_commit(source.folder, f"{whole}^{{tree}}")
        init(tree, commit, "--initial-branch=main")
        with (tree / ".git/config").open("a") as config:
            # Copies of the tree keep sizes and times but not inodes, and should look clean to git.
            config.write(_CONFIG)
        options = ("--quiet", "--update-shallow", "--update-head-ok", "--no-write-fetch-head")
        git(tree, "fetch", *options, source.folder, f"{commit}:refs/heads/main")
        git(tree, "read-tree", "--reset", "-u", "HEAD")

    source.read(attempt)


def forget_old_commits(tree: Path) -> None:
    """Remove every object that the tree's present commit does not need."""
    for command in ("reflog expire --expire=now --all", "repack -adnq", "prune"):
        git(tree, *command.split())


def _only_commit(repository: Path, tree_id: str) -> str:
    return git(repository, "commit-tree", "-m", "Initial commit", tree_id).decode().strip()


class Prepared(NamedTuple):
    """This is what `setup` did, where it could not work in the template's own folder."""

    built_at: Path
    removed: set[str]
    """It deleted these installed files."""


Setup = Callable[["Template"], Prepared | None]


class Template(Layer):
    """A template holds the sources and what `setup` wrote. It is kept, so `setup` runs once for a matrix."""

    def __init__(
        self, folder: Path, source: Source, history: bool, setup: Setup | None, install: Install | None = None
    ) -> None:
        super().__init__(folder / "tree")
        self.source = source
        self.history = history
        self.install = install
        self.written: set[str] = set()
        self.removed: set[str] = set()
        self._installed = install.roots(source.files) if install else set()
        self._seal = folder / "seal"
        self._ignored: dict[str, bool] = {}
        with _building.setdefault(folder, threading.Lock()):
            if not self._reopen(folder):
                self._start_again(folder)
                try:
                    self._build(setup)
                finally:
                    # Without this, what a cleaner removed meanwhile would pass for the work of `setup`.
                    with must_exist():
                        self._seal.lstat()
                lists = ("\0".join(names) for names in (self.written, self.anchored, self.removed))
                fields = [self.tree.name, str(self.built_at), *lists, self._digest()]
                self._seal.write_bytes(os.fsencode("\0/\0".join(fields)))
            _in_use.add(self.tree)
        self._opened_at = time.time_ns()
        self._folders = Folders(self.tree, self.stamps)
        self._rules = [name for name in self.stamps if name.rpartition("/")[2] == ".gitignore"]

    def check(self) -> None:
        """Raise DamagedTree if a file was removed from the template."""
        if not self._folders.are_whole():
            raise DamagedTree(f"Something outside the launch removed files from {self.tree}.")

    def is_installed(self, name: str) -> bool:
        """Say whether the path lies in something that `install` made, such as node_modules."""
        return bool(self._installed) and not self._installed.isdisjoint((name, *folders_above(name)))

    def unprepared(self) -> "Template":
        """Return the template as it is before `setup`, for a `setup` that works in a copy."""
        clean = copy.copy(self)
        clean._folders = Folders(self.tree, self.stamps)
        clean._opened_at = time.time_ns()
        return clean

    def ignored(self, names: Collection[str], work_dir: Path) -> set[str]:
        """Return the names that the template's rules ignore. An agent cannot hide work by adding a rule."""
        new = [name for name in names if name not in self.source.files] if self._rules else []
        if unknown := [name for name in new if name not in self._ignored]:
            # The rules are copied out of the tree, where git would not answer for a path behind a link.
            remove(folder := work_dir / "rules")
            folder.mkdir()
            for rules in self._rules:
                above = rules.removesuffix(".gitignore")
                if any(name.startswith(above) for name in unknown) and (file := self.file(rules)):
                    file.put(folder, rules)
            where = (f"--git-dir={neutral_repository(work_dir / 'git')}", "--work-tree=.")
            stdin = os.fsencode("".join(f"./{name}\0" for name in unknown))
            ask = ("check-ignore", "--no-index", "-z", "--stdin")
            hits = set(paths(git(folder, *where, *ask, stdin=stdin, accept=(0, 1))))
            self._ignored |= {name: f"./{name}" in hits for name in unknown}
        return {name for name in new if self._ignored[name]}

    @must_exist()
    def _start_again(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in set(folder.iterdir()) - _in_use:
            remove(path)
        places = (folder / f"tree{number or ''}" for number in itertools.count())
        self.tree = self.built_at = next(path for path in places if path not in _in_use)
        self.anchored, self.removed = set(), set()
        self._seal.touch()

    def _build(self, setup: Setup | None) -> None:
        check_out(self.source, self.tree, history=self.history)
        if self._installed:
            lines = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", f"/{name}\n") for name in sorted(self._installed))
            File(REGULAR, os.fsencode("".join(lines))).put(self.tree, ".git/info/exclude")
        if setup:
            self._backdate()
        self.stamps = clean = scan(self.tree)
        if setup:
            self.built_at, self.removed = setup(self) or (self.tree, set())
            self.stamps = scan(self.tree)
            changed = differing(clean, self.stamps) & self.source.files
            if not self.history and ".git" in self.stamps and changed:
                self._commit_again()
                self.stamps = scan(self.tree)
        self.written = differing(clean, self.stamps)
        self.anchored = self.holding_own_path(self.written)

    def _commit_again(self) -> None:
        """Replace the only commit, so that git keeps nothing that `setup` took out of the tracked files."""
        git(self.tree, "add", "--update")
        commit = _only_commit(self.tree, git(self.tree, "write-tree").decode().strip())
        git(self.tree, "update-ref", "HEAD", commit)
        forget_old_commits(self.tree)

    def _backdate(self) -> None:
        """Age the sources, since Python trusts its cache for one with the same size and second."""
        # Cargo would take them for older than what `install` has just built from stand-ins.
        earlier = time.time() - (0 if self.install and "Cargo.toml" in self.source.files else 5)
        for name in self.source.files:
            os.utime(self.tree / name, (earlier, earlier), follow_symlinks=False)
        git(self.tree, "update-index", "-q", "--refresh")

    def _reopen(self, folder: Path) -> bool:
        """Load the template of an earlier launch, unless it is half built or was touched since."""
        with suppress(FileNotFoundError, ValueError):
            name, built_at, *lists, seal = os.fsdecode(self._seal.read_bytes()).split("\0/\0")
            self.written, self.anchored, self.removed = (set(names.split("\0")) - {""} for names in lists)
            self.tree, self.built_at = folder / name, Path(built_at)
            self.stamps = scan(self.tree)
            return seal == self._digest()
        return False

    def _digest(self) -> str:
        return digest(ascii([sorted(self.stamps.items()), self.install and self.install.identity]).encode())
