"""Folders and repositories as bytes, and back."""

from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from trysquare.errors import Refusal
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.git import git, neutral_repository
from trysquare.workspace.repository import Repository
from trysquare.workspace.source import Source, exclusive

Parcel = dict[str, File]
"""By relative path."""


class History(Struct, frozen=True):
    """A commit with its ancestors. Not a git bundle, which cannot hold a shallow clone."""

    commit: str
    pack: bytes
    shallow: bytes


def pack(root: Path, paths: Iterable[Path] | None = None) -> Parcel:
    """These files, or every file under `root`."""
    return {
        str(path.relative_to(root)): File(
            EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR, path.read_bytes()
        )
        for path in (root.rglob("*") if paths is None else paths)
        if path.is_file()
    }


def unpack(parcel: Parcel, root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for name, file in parcel.items():
        if name.startswith("/") or ".." in name.split("/"):
            raise Refusal(f"The cluster sent a file named {name!r}, which leads out of its folder.")
        file.put(root, name)


def history(source: Source, theirs: Collection[str]) -> History:
    """Less what the commits in `theirs` hold: the tasks of a suite share most of their past."""
    shallow = path.read_bytes() if (path := source.folder / "shallow").exists() else b""
    shared = () if shallow else Repository(source.folder, "source", ours=True).commits(theirs)
    revisions = "".join(f"{line}\n" for line in (source.commit, *(f"^{commit}" for commit in shared)))
    packed = git(source.folder, "pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions.encode())
    return History(source.commit, packed, shallow)


def commits_in(repository: Path) -> list[str]:
    """Those that `receive` put there. Makes the repository if need be."""
    repository.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(repository):
        if not (repository / "HEAD").exists():
            neutral_repository(repository)
        return git(repository, "for-each-ref", "--format=%(objectname)", "refs/heads").decode().split()


def receive(repository: Path, sent: History) -> None:
    with exclusive(repository):
        git(repository, "index-pack", "--stdin", stdin=sent.pack)
        if sent.shallow:
            with (repository / "shallow").open("ab") as file:
                file.write(sent.shallow)
        git(repository, "update-ref", f"refs/heads/at-{sent.commit}", sent.commit)
