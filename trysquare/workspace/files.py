"""Handles the files of trees that an agent has worked in, and never follows a link that it left."""

import errno
import io
import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import Struct

from trysquare.errors import DamagedTree

REGULAR, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000
Stamp = tuple[int, int, int]
"""A stamp is a mode, an inode and a change time. No program can set the last, so a write shows in it."""

# Threads that scan side by side spend their time handing each other the interpreter.
_scanning = threading.Lock()


class File(Struct, frozen=True):
    """A file is held as git sees it: a mode, and its content or the target of a link."""

    mode: int
    content: Path | bytes

    @classmethod
    def at(cls, root: Path, name: str, stamps: Mapping[str, Stamp]) -> "File | None":
        mode = stamps[name][0] if name in stamps else 0
        if stat.S_ISLNK(mode):
            return cls(LINK, os.readlink(os.fsencode(root / name)))  # noqa: PTH115 - a Path tidies the target
        if not stat.S_ISREG(mode):
            return None
        if not mode & stat.S_IRUSR:
            (root / name).chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
        return cls(EXECUTABLE if mode & stat.S_IXUSR else REGULAR, root / name)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def in_memory(self) -> "File":
        with self.open() as stream:
            return File(self.mode, stream.read())

    def holds(self, text: bytes) -> bool:
        with self.open() as stream:
            window = b""
            while block := stream.read(1 << 20):
                if text in (window := window[-len(text) :] + block):
                    return True
        return False

    def same_as(self, other: "File | None") -> bool:
        if other is None or (self.mode, self.size) != (other.mode, other.size):
            return False
        with self.open() as ours, other.open() as theirs:
            return all(block == theirs.read(1 << 20) for block in iter(lambda: ours.read(1 << 20), b""))

    def put(self, root: Path, name: str) -> None:
        path = clear(root, name)
        if self.mode == LINK:
            assert isinstance(self.content, bytes)
            os.symlink(self.content, path)  # noqa: PTH211
            return
        with self.open() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        path.chmod(stat.S_IMODE(self.mode))


Files = Mapping[str, File | None]
"""Files are given by path, with None for a path that has no file."""


@contextmanager
def must_exist() -> Iterator[None]:
    """Turn the error for a missing file into DamagedTree, around code that only uses files of our own."""
    try:
        yield
    except FileNotFoundError as error:
        raise DamagedTree(f"Something outside the launch removed {error.filename}.") from error


def folders_above(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def is_folder(stamps: Mapping[str, Stamp], name: str) -> bool:
    return name in stamps and stat.S_ISDIR(stamps[name][0])


def stamp(status: os.stat_result) -> Stamp:
    # A folder's own time only repeats what its entries' stamps say.
    return status.st_mode, status.st_ino, 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns


def scan(
    root: Path, accessed: set[str] | None = None, enter: Callable[[str, Stamp], bool] | None = None
) -> dict[str, Stamp]:
    """Return the stamp of everything under `root`, by relative path. The root has the empty name.

    The files that were accessed since their last change are added to `accessed`.
    `enter` may keep the scan out of a folder.
    """
    stamps = {"": stamp(root.lstat())} if os.path.lexists(root) else {}
    folders = [""] if stamps and stat.S_ISDIR(stamps[""][0]) else []
    with _scanning:
        while folders:
            folder = folders.pop()
            path, prefix = f"{root}/{folder}", f"{folder}/" if folder else ""
            try:
                if stamps[folder][0] & stat.S_IRWXU != stat.S_IRWXU:
                    os.chmod(path, stat.S_IMODE(stamps[folder][0]) | stat.S_IRWXU)  # noqa: PTH101
                    stamps[folder] = stamp(os.lstat(path))
                # With a descriptor, the kernel does not walk the whole path again for each file.
                descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    for name in os.listdir(descriptor):  # noqa: PTH208
                        status = os.lstat(name, dir_fd=descriptor)
                        if stat.S_ISDIR(status.st_mode):
                            stamps[prefix + name] = stamp(status)
                            if not enter or enter(prefix + name, stamp(status)):
                                folders.append(prefix + name)
                            continue
                        stamps[prefix + name] = status.st_mode, status.st_ino, status.st_ctime_ns
                        if accessed is not None and status.st_atime_ns > status.st_ctime_ns:
                            accessed.add(prefix + name)
                finally:
                    os.close(descriptor)
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise
    return stamps


def differing(before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> set[str]:
    gone = before.keys() - after.keys()
    return gone | {name for name, found in after.items() if before.get(name) != found}


def clear(root: Path, name: str) -> Path:
    """Make room for a file: real folders all the way to it, and nothing in its place."""
    path = root
    for part in name.split("/")[:-1]:
        path /= part
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
            path.mkdir()
    remove(root / name)
    return root / name


def delete(root: Path, name: str) -> None:
    """Remove a file, and like git the folders that this leaves empty."""
    parents = [root / parent for parent in Path(name).parents[:-1]]
    if any(parent.is_symlink() or not parent.is_dir() for parent in parents):
        return
    remove(root / name)
    for parent in parents:
        if any(parent.iterdir()):
            break
        parent.rmdir()


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        # Folders may be read-only, as in Go's module cache, or nested deeper than Python goes.
        subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True)
        system("rm", "-rf", path)


def system(*argv: str | Path) -> None:
    done = subprocess.run(argv, capture_output=True, start_new_session=True)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().split("\n")[0])
