"""Gives one view of the files of a commit, a working tree or a template, and reads only those asked for."""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from trysquare.errors import Refusal
from trysquare.spec.reader import files_under
from trysquare.spec.strict import read_bytes
from trysquare.workspace.files import EXECUTABLE, LINK, REGULAR, File, folders_above, must_exist
from trysquare.workspace.git import paths
from trysquare.workspace.repository import Repository
from trysquare.workspace.template import Template

Read = Callable[[list[str]], list[bytes]]
_MOST_LINKS = 8
_blobs: dict[str, bytes] = {}
"""The etalons of a suite share most of their agent files, so each blob is read once."""


class Listing:
    """Lists files and links by path. It never changes: `edited` returns another."""

    def __init__(self, modes: dict[str, int], read: Read, edits: Mapping[str, File | None] = {}) -> None:
        self.modes = modes
        self.edits = edits
        """These files were put over the original ones, with None for one that was removed."""
        self._read = read
        self._searches: dict[re.Pattern[str], list[str]] = {}
        self._original: Listing | None = None

    @classmethod
    def of_commit(cls, repository: Repository, commit: str) -> "Listing":
        return next(cls.of_commits(repository, [commit]))

    @classmethod
    def of_commits(cls, repository: Repository, commits: Sequence[str]) -> Iterator["Listing"]:
        """List each commit from the one before it, since a suite has many etalons that differ little."""
        listed = os.fsdecode(repository.ask("ls-tree", "-r", "-z", "--full-tree", commits[0]))
        entries = re.findall(r"(\d+) blob (\w+)\t([^\0]+)", listed)
        ids, modes = (
            {name: blob for _, blob, name in entries},
            {name: int(mode, 8) for mode, _, name in entries},
        )
        yield (last := cls(modes, partial(_read_blobs, repository, ids)))
        for before, commit in pairwise(commits):
            words = paths(repository.ask("diff-tree", "-r", "-z", "--no-renames", before, commit))
            ids, modes = dict(ids), dict(modes)
            for change, name in zip(words[::2], changed := words[1::2], strict=True):
                _, mode, _, ids[name], _ = change.split()
                modes[name] = int(mode, 8)
                if modes[name] not in (REGULAR, EXECUTABLE, LINK):
                    del modes[name]
            searches = {
                test: [*{*found, *filter(test.search, changed)}] for test, found in last._searches.items()
            }
            last = cls(modes, partial(_read_blobs, repository, ids))
            last._searches = searches
            yield last

    @classmethod
    def of_folder(cls, folder: Path, even_ignored: Collection[str] = ()) -> "Listing":
        """List a folder as it is now. At the top of a repository, what git ignores is left out."""
        if (folder / ".git").exists():
            ask, others = Repository(folder, folder.name).ask, ("ls-files", "-z", "--others")
            names = paths(ask(*others, "--cached", "--exclude-standard"))
            names += paths(ask(*others, "--", *even_ignored)) if even_ignored else []
        else:
            names = [str(path.relative_to(folder)) for path in files_under(folder)]

        def read(name: str) -> bytes:
            path = folder / name
            return bytes(path.readlink()) if path.is_symlink() else read_bytes(path, "agent_files")

        found = {
            name: os.lstat(path).st_mode for name in names if os.path.lexists(path := f"{folder}/{name}")
        }
        return cls(_git_modes(found), lambda names: list(map(read, names)))

    @classmethod
    def of_template(cls, template: Template) -> "Listing":
        @must_exist()
        def read(name: str) -> bytes:
            file = template.file(name)
            assert file
            return file.content if isinstance(file.content, bytes) else file.content.read_bytes()

        found = {name: stamp[0] for name, stamp in template.stamps.items() if not name.startswith(".git/")}
        return cls(_git_modes(found), lambda names: list(map(read, names)))

    def files(self, names: Collection[str]) -> dict[str, File]:
        """Return these files with their content in memory."""
        original = [name for name in names if name not in self.edits]
        data = dict(zip(original, self._read(original), strict=True))
        return {name: self.edits.get(name) or File(self.modes[name], data[name]) for name in names}

    def search(self, pattern: re.Pattern[str]) -> list[str]:
        """Return the paths in which the pattern is found. The original ones are searched only once."""
        original = self._original or self
        if pattern not in original._searches:
            original._searches[pattern] = list(filter(pattern.search, original.modes))
        found = {*original._searches[pattern], *filter(pattern.search, self.edits)}
        return sorted(name for name in found if name in self.modes)

    def under(self, *folders: str) -> list[str]:
        return self.search(re.compile(f"^({'|'.join(map(re.escape, folders))})/"))

    def resolve(self, name: str, links: int = _MOST_LINKS) -> str | None:
        """Return the path that a name stands for, or None if it leaves the tree or its links go round."""
        name = posixpath.normpath(name)
        if name.split("/")[0] in ("", "..") or not links:
            return None
        for step in (*folders_above(name), name):
            if self.modes.get(step) == LINK:
                target = os.fsdecode(content(self.files([step])[step]))
                return self.resolve(
                    posixpath.join(posixpath.dirname(step), target) + name[len(step) :], links - 1
                )
        return name

    def reached_by(self, name: str, links: int = _MOST_LINKS) -> dict[str, str]:
        """Return the real path of each file that a program finds at `name` or under it, by its path there."""
        if self.modes.get(name, LINK) != LINK:
            return {name: name}
        real = self.resolve(name)
        # A link to a folder above itself would hold the whole tree, without end.
        if not (real and links) or real == "." or name.startswith(f"{real}/"):
            return {}
        if real in self.modes:
            return {name: real}
        inside = (self.reached_by(other, links - 1) for other in self.under(real))
        return {name + alias[len(real) :]: file for found in inside for alias, file in found.items()}

    def edited(self, edits: Mapping[str, File | None]) -> "Listing":
        """Return the listing with these files put in, and without any file that stands in their way."""
        new = [name for name, file in edits.items() if file and name not in self.modes]
        above = {folder for name in new for folder in folders_above(name) if folder in self.modes}
        inside = self.under(*sorted(new)) if new else []
        edits = {**dict.fromkeys([*above, *inside]), **edits}
        modes = self.modes | {name: file.mode for name, file in edits.items() if file}
        for name in edits:
            if not edits[name]:
                modes.pop(name, None)
        listing = Listing(modes, self._read, {**self.edits, **edits})
        listing._original = self._original or self
        return listing


def content(file: File) -> bytes:
    """Return the bytes of a file that a listing gave."""
    assert isinstance(file.content, bytes)
    return file.content


def text(file: File) -> str:
    return content(file).decode("utf-8-sig", errors="replace")


def _read_blobs(repository: Repository, ids: dict[str, str], names: list[str]) -> list[bytes]:
    if unread := sorted({ids[name] for name in names} - _blobs.keys()):
        data, end = repository.ask("cat-file", "--batch=%(objectsize)", stdin="\n".join(unread).encode()), -1
        for blob in unread:
            start = data.index(b"\n", end + 1) + 1
            if not (size := data[end + 1 : start - 1]).isdigit():
                raise Refusal(
                    f"The repository {repository.name!r} lacks the object {blob}. Use a full clone."
                )
            end = start + int(size)
            _blobs[blob] = data[start:end]
    return [_blobs[ids[name]] for name in names]


def _git_modes(modes: dict[str, int]) -> dict[str, int]:
    return {
        name: LINK if stat.S_ISLNK(mode) else EXECUTABLE if mode & stat.S_IXUSR else REGULAR
        for name, mode in modes.items()
        if stat.S_ISLNK(mode) or stat.S_ISREG(mode)
    }
