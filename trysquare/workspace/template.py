"""Builds the prepared tree that every run of a task starts from."""

import itertools
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from trysquare.errors import DamagedTree
from trysquare.spec.model import digest
from trysquare.workspace.files import File, Stamp, differing, must_exist, remove, scan, stamp
from trysquare.workspace.git import git, init, neutral_repository, paths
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


class Template:
    """A template is kept between launches, so that `setup` runs once for a matrix."""

    def __init__(
        self, folder: Path, source: Source, history: bool, setup: Callable[[Path], None] | None
    ) -> None:
        self.source = source
        self.history = history
        self._seal = folder / "seal"
        self._ignored: dict[str, bool] = {}
        self._listed: dict[str, int] = {}
        with _building.setdefault(folder, threading.Lock()):
            if not self._reopen(folder):
                self._start_again(folder)
                try:
                    self._build(history, setup)
                finally:
                    # Without this, what a cleaner removed meanwhile would pass for the work of `setup`.
                    with must_exist():
                        self._seal.lstat()
                lists = ("\0".join(names) for names in (self.written, self.anchored))
                fields = [self.tree.name, *lists, _digest(self.stamps)]
                self._seal.write_bytes(os.fsencode("\0/\0".join(fields)))
            _in_use.add(self.tree)
        self._opened_at = time.time_ns()
        self._sizes = Counter(name.rpartition("/")[0] for name in self.stamps if name)
        self._rules = [name for name in self.stamps if name.rpartition("/")[2] == ".gitignore"]

    @must_exist()
    def file(self, name: str) -> File | None:
        """Return the file at this path, if the template had one. Raise DamagedTree if it has changed."""
        if name in self.stamps and stamp(status := os.lstat(self.tree / name)) != self.stamps[name]:
            # A file that `setup` linked from a package cache gets a new stamp with each further link to it.
            same = status.st_ino == self.stamps[name][1] and status.st_mtime_ns < self._opened_at
            if not same:
                raise DamagedTree(f"Something outside the run changed {self.tree / name}.")
        return File.at(self.tree, name, self.stamps)

    def check(self) -> None:
        """Raise DamagedTree if a file was removed from the template."""
        if not self.is_all_in(self.tree, self._listed):
            raise DamagedTree(f"Something outside the launch removed files from {self.tree}.")

    def is_all_in(self, root: Path, listed: dict[str, int]) -> bool:
        """Say whether each folder under `root` has as many entries as the template was built with.

        `listed` keeps each folder's change time, so that the next call lists only those that have changed.
        """
        with suppress(FileNotFoundError, NotADirectoryError):
            for folder, size in self._sizes.items():
                changed = os.lstat(path := f"{root}/{folder}").st_ctime_ns
                if listed.get(folder) != changed and len(os.listdir(path)) < size:  # noqa: PTH208
                    return False
                listed[folder] = changed
            return True
        return False

    @cached_property
    def oldest_times(self) -> tuple[int, int]:
        """Return the earliest access time and the earliest modification time in the template."""
        found = [os.lstat(f"{self.tree}/{name}") for name in self.stamps]
        return min(status.st_atime_ns for status in found), min(status.st_mtime_ns for status in found)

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
        self.tree = next(path for path in places if path not in _in_use)
        self._seal.touch()

    def _build(self, history: bool, setup: Callable[[Path], None] | None) -> None:
        check_out(self.source, self.tree, history=history)
        if setup:
            self._backdate()
        self.stamps = clean = scan(self.tree)
        if setup:
            setup(self.tree)
            self.stamps = scan(self.tree)
            if not history and ".git" in self.stamps and differing(clean, self.stamps) & self.source.files:
                self._commit_again()
                self.stamps = scan(self.tree)
        self.written = differing(clean, self.stamps)
        # Without a sandbox, `setup` sees this folder's real path, and a virtual environment records it.
        files = ((name, File.at(self.tree, name, self.stamps)) for name in self.written)
        self.anchored = {name for name, file in files if file and file.holds(bytes(self.tree))}

    def _commit_again(self) -> None:
        """Replace the only commit, so that git keeps nothing that `setup` took out of the tracked files."""
        git(self.tree, "add", "--update")
        commit = _only_commit(self.tree, git(self.tree, "write-tree").decode().strip())
        git(self.tree, "update-ref", "HEAD", commit)
        forget_old_commits(self.tree)

    def _backdate(self) -> None:
        """Age the sources, since Python trusts its cache for one with the same size and second."""
        earlier = time.time() - 5
        for name in self.source.files:
            os.utime(self.tree / name, (earlier, earlier), follow_symlinks=False)
        git(self.tree, "update-index", "-q", "--refresh")

    def _reopen(self, folder: Path) -> bool:
        """Load the template of an earlier launch, unless it is half built or was touched since."""
        with suppress(FileNotFoundError, ValueError):
            name, written, anchored, seal = os.fsdecode(self._seal.read_bytes()).split("\0/\0")
            self.written, self.anchored = (set(names.split("\0")) - {""} for names in (written, anchored))
            self.tree = folder / name
            self.stamps = scan(self.tree)
            return seal == _digest(self.stamps)
        return False


def _digest(stamps: dict[str, Stamp]) -> str:
    return digest(ascii(sorted(stamps.items())).encode())
