"""The pinned clone of a repository, shared by every experiment that uses the workdir."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from trysquare.errors import Refusal
from trysquare.spec.model import digest
from trysquare.workspace.files import remove
from trysquare.workspace.git import GitError, git, paths
from trysquare.workspace.repository import is_commit, no_such_etalon, ref

_FIRST = "refs/pinned/etalon"


class Source:
    def __init__(self, folder: Path, commit: str) -> None:
        self.folder = folder
        self.commit = commit

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(paths(git(self.folder, "ls-tree", "-r", "-z", "--name-only", self.commit)))


def source_folder(workdir: Path, name: str, address: str, etalon: str) -> Path:
    """Etalons that are commits share one, or a mined suite would clone the history for each task."""
    label = "commits" if is_commit(etalon) else etalon[:100]
    return workdir / "sources" / re.sub(r"[^\w.+-]", "-", f"{name[:60]}-{digest(address)[:10]}-{label}")


def own_workdir(workdir: Path) -> None:
    """In a shared temp folder, whoever made the workdir could choose what our agents run."""
    workdir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if workdir.stat().st_uid not in (os.getuid(), 0) or not os.access(workdir, os.W_OK):
        raise Refusal(
            f"The workdir {workdir} belongs to another user. Set [defaults] workdir to one of yours."
        )


def pin(workdir: Path, name: str, address: str, etalon: str, commit: str | None = None) -> Source:
    """Clone once. Given a `commit`, that one is meant, wherever the tag points now."""
    folder = source_folder(workdir, name, address, etalon)
    commit = commit or (etalon.lower() if is_commit(etalon) else None)
    own_workdir(workdir)
    with exclusive(folder.parent):
        if not (first := _commit(folder, _FIRST)):
            draft = folder.with_name(f".{folder.name}")
            remove(folder)
            remove(draft)
            git(folder.parent, "init", "--quiet", "--bare", "--template=", draft)
            try:
                first = _fetch(draft, name, address, etalon, commit)
                git(draft, "update-ref", _FIRST, first)
                draft.rename(folder)
            finally:
                remove(draft)
        if commit not in (None, first) and not _commit(folder, f"refs/pinned/{commit}"):
            _fetch(folder, name, address, etalon, commit)
    return Source(folder, commit or first)


def _fetch(folder: Path, name: str, address: str, etalon: str, commit: str | None) -> str:
    wanted = commit or ref(etalon)
    local = f"refs/pinned/{commit or 'fetched'}"
    fetch = ("fetch", "--quiet", "--force", "--update-shallow", "--no-recurse-submodules", "--", address)
    try:
        git(folder, "--git-dir=.", *fetch, f"{wanted}:{local}", as_user=True)
    except GitError as error:
        refs = _remote_refs(folder, name, address, error)
        # Some servers give a commit only as part of a branch or a tag.
        if is_commit(wanted):
            with suppress(GitError):
                everything = (f"refs/{kind}/*:refs/all/{kind}/*" for kind in ("heads", "tags"))
                git(folder, "--git-dir=.", *fetch, *everything, as_user=True)
                git(folder, "update-ref", local, f"{wanted}^{{commit}}")
        elif wanted in refs:
            raise Refusal(f"Cannot fetch {etalon} from the repository {name!r}.\n{error}") from None
        if not _commit(folder, local):
            moved = commit and not is_commit(etalon)
            raise _gone(name, etalon, wanted) if moved else no_such_etalon(name, etalon, refs) from None
    if not (fetched := _commit(folder, local)):
        raise Refusal(f"The etalon {etalon!r} of {name!r} is not a commit. Tag a commit.")
    return fetched


def _remote_refs(folder: Path, name: str, address: str, error: GitError) -> list[str]:
    try:
        return os.fsdecode(git(folder, "--git-dir=.", "ls-remote", "--", address, as_user=True)).split()[1::2]
    except GitError:
        advice = "Check its address and your access."
        raise Refusal(f"Cannot reach the repository {name!r}. {advice}\n{error}") from None


def _gone(name: str, etalon: str, commit: str) -> Refusal:
    return Refusal(
        f"The archived runs were measured on {commit} ({etalon}), which {name!r} no longer has. "
        "Restore that commit, or start again with --overwrite."
    )


def _commit(folder: Path, name: str) -> str | None:
    """Also None for a clone that a temp cleaner has partly deleted."""
    if folder.exists():
        with suppress(GitError):
            return git(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").decode().strip()
    return None


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
