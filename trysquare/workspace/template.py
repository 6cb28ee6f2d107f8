"""The prepared tree that every run of a task starts from."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from trysquare.spec.model import digest
from trysquare.workspace.files import File, Stamp, differing, remove, scan
from trysquare.workspace.git import git, paths
from trysquare.workspace.source import Source

_CONFIG = """\
[core]
\tlogAllRefUpdates = false
\tcheckStat = minimal
\ttrustctime = false
[gc]
\tauto = 0
[user]
\tname = agent
\temail = agent@localhost
"""


def check_out(source: Source, tree: Path, *, history: bool = True) -> None:
    """A repository with the etalon's ancestors and no more: no later object, no remote, no path of ours."""
    commit = source.commit
    if not history:
        commit = (
            git(source.folder, "commit-tree", "-m", "Initial commit", f"{commit}^{{tree}}").decode().strip()
        )
    tree.mkdir(parents=True)
    git(tree, "init", "--quiet", "--template=", "--initial-branch=main")
    with (tree / ".git/config").open("a") as config:
        # Copies of the tree keep sizes and times but not inodes, and should look clean to git.
        config.write(_CONFIG)
    options = ("--quiet", "--update-shallow", "--update-head-ok", "--no-write-fetch-head")
    git(tree, "fetch", *options, source.folder, f"{commit}:refs/heads/main")
    git(tree, "read-tree", "--reset", "-u", "HEAD")


class Template:
    """Kept between launches, so that `setup` runs once for a matrix."""

    def __init__(
        self, folder: Path, source: Source, history: bool, setup: Callable[[Path], None] | None
    ) -> None:
        self.source = source
        self.tree = folder / "tree"
        self._folder = folder
        self._ignored: dict[str, bool] = {}
        if not self._reopen():
            self._build(history, setup)
        rules = [name for name in self.stamps if name.rpartition("/")[2] == ".gitignore"]
        self._has_rules = bool(rules)
        # Apart from the tree, where git would refuse to answer for a path behind a link.
        remove(folder / "rules")
        (folder / "rules").mkdir()
        for name in rules:
            if file := self.file(name):
                file.put(folder / "rules", name)

    def file(self, name: str) -> File | None:
        return File.at(self.tree, name, self.stamps)

    def ignored(self, names: Collection[str]) -> set[str]:
        """By the rules as they stood before the agent, which cannot hide its work by adding one."""
        new = [name for name in names if name not in self.source.files] if self._has_rules else []
        if unknown := [name for name in new if name not in self._ignored]:
            where = (f"--git-dir={self.source.folder}", "--work-tree=.")
            stdin = os.fsencode("".join(f"./{name}\0" for name in unknown))
            ask = ("check-ignore", "--no-index", "-z", "--stdin")
            hits = set(paths(git(self._folder / "rules", *where, *ask, stdin=stdin, accept=(0, 1))))
            self._ignored |= {name: f"./{name}" in hits for name in unknown}
        return {name for name in new if self._ignored[name]}

    def _build(self, history: bool, setup: Callable[[Path], None] | None) -> None:
        remove(self._folder)
        check_out(self.source, self.tree, history=history)
        if setup:
            self._backdate()
        self.stamps = clean = scan(self.tree)
        if setup:
            setup(self.tree)
            self.stamps = scan(self.tree)
        self.written = differing(clean, self.stamps)
        # Without a sandbox, `setup` sees this folder's real path, and a virtual environment records it.
        own = os.fsencode(self.tree)
        self.anchored = {name for name in self.written if (file := self.file(name)) and file.holds(own)}
        lists = ("\0".join(names) for names in (self.written, self.anchored))
        (self._folder / "ready").write_bytes(os.fsencode("\0/\0".join([*lists, _seal(self.stamps)])))

    def _backdate(self) -> None:
        """Python trusts a cached module whose source has the same size and the same second."""
        earlier = time.time() - 5
        for name in self.source.files:
            os.utime(self.tree / name, (earlier, earlier), follow_symlinks=False)
        git(self.tree, "update-index", "-q", "--refresh")

    def _reopen(self) -> bool:
        """A template that was half built, or that anything has touched since, is built again."""
        with suppress(FileNotFoundError, ValueError):
            written, anchored, seal = os.fsdecode((self._folder / "ready").read_bytes()).split("\0/\0")
            self.written, self.anchored = (set(names.split("\0")) - {""} for names in (written, anchored))
            self.stamps = scan(self.tree)
            return seal == _seal(self.stamps)
        return False


def _seal(stamps: dict[str, Stamp]) -> str:
    return digest(ascii(sorted(stamps.items())).encode())
