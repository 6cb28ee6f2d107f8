"""Keeps the pinned clone of a repository, which every experiment that uses the workdir shares."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from trysquare.archive.names import slugs
from trysquare.errors import Refusal
from trysquare.spec.model import digest
from trysquare.workspace.files import remove
from trysquare.workspace.git import GitError, git, init
from trysquare.workspace.repository import Repository, is_commit, no_such_etalon, ref
from trysquare.workspace.whole_commit import is_whole, list_tree, make_whole

T = TypeVar("T")
_FIRST = "refs/pinned/etalon"


class Source:
    """A source is one commit in our own clone of a repository. `pin` makes one."""

    def __init__(self, folder: Path, commit: str, address: str, fetch: Callable[[str], str]) -> None:
        self.folder = folder
        self.commit = commit
        self._address = address
        self._fetch = fetch
        self._whole: tuple[str, frozenset[str]] | None = None

    @property
    def files(self) -> frozenset[str]:
        return self.whole()[1]

    def whole(self) -> tuple[str, frozenset[str]]:
        """Return the commit to check out, with its files. This may fetch submodules and LFS files."""
        self._whole = self._whole or self.read(self._complete)
        return self._whole

    def _complete(self) -> tuple[str, frozenset[str]]:
        commit, entries = self.commit, list_tree(self.folder, self.commit)
        if not is_whole(self.folder, commit, entries):
            with exclusive(self.folder.parent):
                commit = make_whole(self.folder, commit, self._address)
            entries = list_tree(self.folder, commit)
        return commit, frozenset(entry.path for entry in entries)

    def read(self, action: Callable[[], T]) -> T:
        """Call `action`. If git fails in it, fetch again what the clone has lost, and call it once more."""
        with suppress(GitError):
            return action()
        with exclusive(self.folder.parent):
            try:
                git(
                    self.folder,
                    "rev-list",
                    "--objects",
                    "--quiet",
                    self._whole[0] if self._whole else self.commit,
                )
            except GitError:
                remove(self.folder)
                self._fetch(self.commit)
                self._whole = None
        return action()


def source_folder(workdir: Path, name: str, address: str, etalon: str) -> Path:
    """Return the clone's folder. Commit etalons share one, or a suite would clone once for each task."""
    label = f"{name}-{digest(address)[:10]}-{'commits' if is_commit(etalon) else etalon}"
    return workdir / "sources" / slugs([label])[label]


def own_workdir(workdir: Path) -> None:
    """Make the workdir, and refuse another user's: that user could choose what our agents run."""
    workdir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if workdir.stat().st_uid not in (os.getuid(), 0) or not os.access(workdir, os.W_OK):
        raise Refusal(
            f"The workdir {workdir} belongs to another user. Set [defaults] workdir to one of yours."
        )


def pin(workdir: Path, name: str, address: str, etalon: str, commit: str | None = None) -> Source:
    """Fetch the etalon unless the workdir has it. A given `commit` is taken, wherever the tag points now."""
    folder = source_folder(workdir, name, address, etalon)

    def fetch(commit: str | None) -> str:
        if not (first := _commit(folder, _FIRST)):
            draft = folder.with_name(f".{folder.name}")
            remove(folder)
            try:
                init(draft, commit or "", "--bare")
                first = _fetch(draft, name, address, etalon, commit)
                git(draft, "update-ref", _FIRST, first)
                draft.rename(folder)
            finally:
                remove(draft)
        if commit not in (None, first) and not _commit(folder, f"refs/pinned/{commit}"):
            _fetch(folder, name, address, etalon, commit)
        return commit or first

    own_workdir(workdir)
    with exclusive(folder.parent):
        return Source(
            folder, fetch(commit or (etalon.lower() if is_commit(etalon) else None)), address, fetch
        )


def _fetch(folder: Path, name: str, address: str, etalon: str, commit: str | None) -> str:
    wanted = commit or ref(etalon)
    local = f"refs/pinned/{commit or 'fetched'}"
    options = ("--git-dir=.", "fetch", "--quiet", "--force", "--update-shallow", "--no-recurse-submodules")
    everything = [f"refs/{kind}/*:refs/all/{kind}/*" for kind in ("heads", "tags")]
    try:
        git(folder, *options, "--", address, f"{wanted}:{local}", as_user=True)
    except GitError:
        refs = _remote_refs(folder, name, address)
        if not commit and wanted not in refs:
            raise no_such_etalon(name, etalon, list(refs)) from None
        if not commit and len(refs[wanted]) == 64:
            init(folder, refs[wanted], "--bare")
        try:
            # A partial clone cannot give what it lacks, so that comes from where it was cloned from.
            for origin in Repository(Path(address.removeprefix("file://")), name).promisors():
                git(folder, *options, "--", origin, *everything, as_user=True)
            try:
                git(folder, *options, "--", address, f"{wanted}:{local}", as_user=True)
            except GitError:
                if not commit:
                    raise
                # Some servers give a commit only as part of a branch or a tag.
                if all(len(id_) == len(commit) for id_ in refs.values()):
                    git(folder, *options, "--", address, *everything, as_user=True)
                if not _commit(folder, commit):
                    missing = no_such_etalon(name, etalon, []) if is_commit(etalon) else None
                    raise missing or _gone(name, etalon, commit) from None
                git(folder, "update-ref", local, f"{commit}^{{commit}}")
        except GitError as error:
            raise Refusal(f"Cannot fetch {etalon} from the repository {name!r}.\n{error}") from None
    if not (fetched := _commit(folder, local)):
        raise Refusal(f"The etalon {etalon!r} of {name!r} is not a commit. Tag a commit.")
    return fetched


def _remote_refs(folder: Path, name: str, address: str) -> dict[str, str]:
    """Return the id of each ref that the repository at `address` has."""
    try:
        words = os.fsdecode(git(folder, "--git-dir=.", "ls-remote", "--", address, as_user=True)).split()
    except GitError as error:
        advice = "Check its address and your access."
        raise Refusal(f"Cannot reach the repository {name!r}. {advice}\n{error}") from None
    return dict(zip(words[1::2], words[::2], strict=False))


def _gone(name: str, etalon: str, commit: str) -> Refusal:
    return Refusal(
        f"The archived runs were measured on {commit} ({etalon}), which {name!r} no longer has. "
        "Restore that commit, or start again with --overwrite."
    )


def _commit(folder: Path, name: str) -> str | None:
    """Return the commit that `name` stands for, or None if the clone lacks it or cannot be read."""
    if folder.exists():
        with suppress(GitError):
            return git(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").decode().strip()
    return None


@contextmanager
def exclusive(folder: Path) -> Iterator[int]:
    """Make a folder and wait for the lock on it. A child that is given the descriptor holds it too."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
