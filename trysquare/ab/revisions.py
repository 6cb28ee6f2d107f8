"""Finds in the user's repository what to compare, and where its tasks may come from. It only reads."""

import os
from pathlib import Path
from typing import NamedTuple

from trysquare.errors import Refusal, suggestion
from trysquare.workspace.repository import Repository

NONE = "none"
_USUAL_NAMES = ("main", "master", "trunk")


class Revision(NamedTuple):
    """This is a commit, or with no commit the working tree."""

    commit: str | None
    words: str


WORKING_TREE = Revision(None, "the working tree")


class Revisions(NamedTuple):
    base: Revision | None
    """With no base, the reference has no agent files."""
    head: Revision
    fork: str
    """Tasks come from this commit and its ancestors, so none holds the work of the branch."""
    pushed: "Revisions | None" = None
    """If the base has not been pushed and equals the head, the change is what lies after this one's base."""


def find_revisions(repository: Repository, base: str | None, head: str | None, same_files: bool) -> Revisions:
    """With `same_files`, the question is about the agent, so a base that is not named is the head."""
    tip = _commit(repository, head or "HEAD", "--head")
    own = Revision(tip, f"{head} ({tip[:10]})") if head else WORKING_TREE
    if base and base != NONE:
        commit = _commit(repository, base, "--base")
        return Revisions(Revision(commit, f"{base} ({commit[:10]})"), own, _fork(repository, tip, [base]))
    defaults = _default_branch(repository)
    if base or same_files:
        return Revisions(None if base else own, own, _fork(repository, tip, defaults) if defaults else tip)
    if not defaults:
        raise Refusal(
            f"{repository.folder} has no default branch to compare with: there is no origin/HEAD, "
            f"{', '.join(_USUAL_NAMES)}. Name one with --base BRANCH, or the last commit with --base HEAD."
        )
    forks = {ref: _line(repository, "merge-base", tip, ref) for ref in defaults}

    def since(fork: str) -> Revisions:
        name = next((ref for ref in defaults if forks[ref] == fork), defaults[0]).split("/", 2)[2]
        return Revisions(Revision(fork, f"the merge base with {name} ({fork[:10]})"), own, fork)

    # Given both refs, git answers with the later of their merge bases.
    later, remote = _fork(repository, tip, defaults), forks[defaults[-1]]
    return since(later)._replace(pushed=since(remote) if remote and remote != later else None)


def shared_folder(repository: Repository) -> Path:
    """Return the folder that all worktrees of the repository belong to, and that outlives them."""
    common = Path(_line(repository, "rev-parse", "--path-format=absolute", "--git-common-dir")).resolve()
    return common.parent if common.name == ".git" else common


def _default_branch(repository: Repository) -> list[str]:
    """Return the default branch's refs, here and on the remote, since either may be the newer."""
    remote = _line(repository, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    for name in filter(None, (remote.removeprefix("refs/remotes/origin/"), *_USUAL_NAMES)):
        if refs := list(repository.objects([f"refs/heads/{name}", f"refs/remotes/origin/{name}"])):
            return refs
    return []


def _fork(repository: Repository, tip: str, others: list[str]) -> str:
    if not (fork := _line(repository, "merge-base", tip, *others)):
        raise Refusal(
            f"{others[0]} and the head share no commit, so there is no history to take tasks from. "
            "In a shallow clone, run `git fetch --unshallow`. Otherwise, name another --base."
        )
    return fork


def _commit(repository: Repository, name: str, option: str) -> str:
    asked = f"{name}^{{commit}}"
    found = repository.objects([asked]) if name.isprintable() and not name.startswith("-") else {}
    commit, kind = found.get(asked, ("", ""))
    if kind != "commit":
        branches = _line(
            repository, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes"
        )
        hint = suggestion(name, branches.split())
        raise Refusal(f"{option}: {repository.folder} has no branch, tag or commit {name!r}. {hint}")
    return commit


def _line(repository: Repository, *arguments: str) -> str:
    return os.fsdecode(repository.ask(*arguments)).strip()
