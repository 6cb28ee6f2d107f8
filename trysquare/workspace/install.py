"""Keeps what `install` makes, in a cache that every task and matrix of a workdir shares."""

import fcntl
import os
import stat
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from trysquare.archive.files import write
from trysquare.errors import DamagedTree
from trysquare.sandbox.toolchains import needs
from trysquare.workspace.files import File, delete, folders_above, must_exist, remove
from trysquare.workspace.layer import Layer
from trysquare.workspace.source import exclusive

CACHE_SIZE = 10_000_000_000
"""Beyond this many bytes, the installs that were used longest ago are removed."""
PROGRAM_FOLDERS = (".venv/bin", "node_modules/.bin")


def install_variables(tree: Path, search_path: str, sources: Collection[str]) -> dict[str, str]:
    """Return the variables by which a command finds what is installed. `tree` is the path that it sees."""
    found = {"PATH": os.pathsep.join([*(str(tree / folder) for folder in PROGRAM_FOLDERS), search_path])}
    if any(name.rpartition("/")[2] == "go.mod" for name in sources):
        found |= {"GOMODCACHE": str(tree / ".git/go/modules"), "GOCACHE": str(tree / ".git/go/build")}
    return found


class InstallRecord(Struct):
    """It is written last, and its own time is when the install was last used."""

    label: str
    size: int
    folders: list[tuple[bytes, int]]
    """Each folder comes with its change time, which moves when a file is removed from it."""
    anchored: list[bytes]
    interpreters: list[bytes]


class Install(Layer):
    """An install is the files that the command added to a tree of manifests. It is never written again."""

    def __init__(self, folder: Path, label: str, manifests: Mapping[str, File], make: Callable[[Path], Path]):
        """Open the install in `folder`, which then stays in the cache until `close`.

        If there is none, `make` fills the tree, and returns the path at which its commands saw it.
        """
        super().__init__(folder / "tree")
        self._record, self._marker = folder / "install.json", folder / "marker"
        with exclusive(folder):
            self._in_use = (folder / "in-use").open("a")
            fcntl.flock(self._in_use, fcntl.LOCK_SH)
            try:
                if not (record := self._reopen()):
                    record = self._build(label, manifests, make)
                    shrink(folder.parent, CACHE_SIZE)
                with must_exist():
                    os.utime(self._record, (time.time(),) * 2)
                    self.identity = f"{folder.name}-{self._marker.lstat().st_ctime_ns}"
                    """This differs for an install that was made again."""
            except BaseException:
                self.close()
                raise
        self.anchored = set(map(os.fsdecode, record.anchored))
        self.interpreters = [Path(os.fsdecode(path)) for path in record.interpreters]
        """These paths outside the tree are what its virtual environments run on."""

    def close(self) -> None:
        self._in_use.close()

    def check(self) -> None:
        """Raise DamagedTree if a cleaner has been here. It takes the marker, which is the oldest file."""
        with must_exist():
            if not self.identity.endswith(f"-{self._marker.lstat().st_ctime_ns}"):
                raise DamagedTree(f"Another launch has made {self.tree} again.")

    @must_exist()
    def roots(self, sources: Collection[str]) -> set[str]:
        """Return the outermost installed paths, such as node_modules, that hold none of these files."""
        shared = {".git"}.union(*map(folders_above, sources))
        folders, found = [self.tree], set()
        while folders:
            for path in folders.pop().iterdir():
                if (name := str(path.relative_to(self.tree))) not in shared:
                    found.add(name)
                elif path.is_dir() and not path.is_symlink():
                    folders.append(path)
        return found.difference(sources)

    def _reopen(self) -> InstallRecord | None:
        with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            record, root = _read(self._record), bytes(self.tree)
            whole = all(os.lstat(b"%s/%s" % (root, name)).st_ctime_ns == at for name, at in record.folders)
            if whole and self._marker.exists() and all(map(os.path.exists, record.interpreters)):
                return record
        return None

    def _build(
        self, label: str, manifests: Mapping[str, File], make: Callable[[Path], Path]
    ) -> InstallRecord:
        _empty(self.tree.parent)
        self._marker.touch()
        os.utime(self._marker, (0, 0))
        self.tree.mkdir()
        for name, file in manifests.items():
            file.put(self.tree, name)
        try:
            seen = make(self.tree)
        except BaseException:
            _empty(self.tree.parent)
            raise
        # Each tree has its own manifests, and one that an agent deletes must not show through from here.
        for name in manifests:
            delete(self.tree, name)
        folders = [name for name, (mode, _, _) in self.stamps.items() if stat.S_ISDIR(mode)]
        pythons = [
            (self.tree / n).with_name("bin") / "python" for n in self.stamps if n.endswith("pyvenv.cfg")
        ]
        usage = subprocess.run(["du", "-sk", self.tree], capture_output=True).stdout
        record = InstallRecord(
            label,
            int(usage.split()[0]) * 1024,
            [(os.fsencode(name), os.lstat(f"{self.tree}/{name}").st_ctime_ns) for name in folders],
            self._anchored_files() if seen == self.tree else [],
            [bytes(path) for path in sorted(needs(pythons)) if not path.is_relative_to(self.tree)],
        )
        write(self._record, msgspec.json.encode(record))
        return record

    def _anchored_files(self) -> list[bytes]:
        """Return the files and links that hold the tree's real path. grep reads them faster than Python."""
        grep = ["grep", "-rlF", "--null", "--", str(self.tree), "."]
        files = subprocess.run(grep, cwd=self.tree, capture_output=True).stdout.split(b"\0")[:-1]
        links = self.holding_own_path(
            name for name, (mode, _, _) in self.stamps.items() if stat.S_ISLNK(mode)
        )
        return [*(name.removeprefix(b"./") for name in files), *map(os.fsencode, links)]


class Kept(NamedTuple):
    folder: Path
    label: str
    size: int
    used: float


def kept_in(cache: Path) -> Iterator[Kept]:
    for path in cache.glob("*/install.json"):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            record = _read(path)
            yield Kept(path.parent, record.label, record.size, path.stat().st_mtime)


def shrink(cache: Path, size: int) -> None:
    """Remove the installs that were used longest ago, and are not in use, until the rest fit in `size`."""
    kept = sorted(kept_in(cache), key=lambda install: install.used)
    excess = sum(install.size for install in kept) - size
    for half_made in {path.parent for path in cache.glob("*/tree")} - {install.folder for install in kept}:
        _empty_if_unused(half_made)
    for install in kept:
        if (excess > 0 or not size) and _empty_if_unused(install.folder):
            excess -= install.size


def _empty_if_unused(folder: Path) -> bool:
    with suppress(BlockingIOError, FileNotFoundError), (folder / "in-use").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _empty(folder)
        return True
    return False


def _read(path: Path) -> InstallRecord:
    return msgspec.json.decode(path.read_bytes(), type=InstallRecord)


def _empty(folder: Path) -> None:
    """Remove an install, its record first. The folder and its lock stay, since a launch may wait at them."""
    remove(folder / "install.json")
    for path in set(folder.iterdir()) - {folder / "in-use"}:
        remove(path)
