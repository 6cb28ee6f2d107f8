"""Turning folders and repositories into bytes, and back."""

from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from trysquare.errors import Refusal
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.git import git, init
from trysquare.workspace.repository import Repository
from trysquare.workspace.source import Source, exclusive
from trysquare.workspace.whole_commit import whole_ref

PackedFiles = dict[str, File]
"""Files by their relative paths."""


class History(Struct, frozen=True):
    """A commit with its ancestors. It is no git bundle, since that cannot hold a shallow clone."""

    commit: str
    whole: str
    pack: bytes
    shallow: bytes


def pack(root: Path, paths: Iterable[Path] | None = None) -> PackedFiles:
    """Read these files, or every file under `root`."""
    return {
        str(path.relative_to(root)): File(
            EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR, path.read_bytes()
        )
        for path in (root.rglob("*") if paths is None else paths)
        if path.is_file()
    }


def unpack(files: PackedFiles, root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        if name.startswith("/") or ".." in name.split("/"):
            raise Refusal(f"The cluster sent a file named {name!r}, which leads out of its folder.")
        file.put(root, name)


def history(source: Source, theirs: Collection[str]) -> History:
    """Pack a source, less what the commits in `theirs` hold: a suite's tasks share most of their past."""
    shallow = path.read_bytes() if (path := source.folder / "shallow").exists() else b""
    shared = () if shallow else Repository(source.folder, "source", ours=True).commits(theirs)
    revisions = "".join(f"{line}\n" for line in (source.whole()[0], *(f"^{commit}" for commit in shared)))
    packed = git(source.folder, "pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions.encode())
    return History(source.commit, source.whole()[0], packed, shallow)


def commits_in(repository: Path, like: str) -> list[str]:
    """Return the commits that `receive` put in the repository, which is made if need be."""
    with exclusive(repository.parent):
        if not (repository / "HEAD").exists():
            init(repository, like, "--bare")
        return git(repository, "for-each-ref", "--format=%(objectname)", "refs/heads").decode().split()


def receive(repository: Path, sent: History) -> None:
    with exclusive(repository):
        git(repository, "index-pack", "--stdin", stdin=sent.pack)
        if sent.shallow:
            with (repository / "shallow").open("ab") as file:
                file.write(sent.shallow)
        git(repository, "update-ref", whole_ref(sent.commit), sent.whole)
        git(repository, "update-ref", f"refs/heads/at-{sent.commit}", sent.commit)
