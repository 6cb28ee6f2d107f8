"""Whether a task can tell work from no work: its tests must fail untouched and pass with the solution."""

import hashlib
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from trysquare.archive.records import Change
from trysquare.errors import SetupFailed
from trysquare.measuring.site import Site
from trysquare.scoring.checks import check
from trysquare.scoring.subject import Subject
from trysquare.spec.model import Inputs, Task
from trysquare.workspace.git import GitError, git, neutral_repository, paths
from trysquare.workspace.repository import Repository


class Flaw(StrEnum):
    PASSES_UNTOUCHED = "passes untouched"
    FAILS_SOLVED = "fails with the solution"
    FLAKY = "is flaky"
    SLOW = "has tests that time out (--timeout)"
    DOES_NOT_APPLY = "has a solution that does not apply"
    UNPREPARED = "cannot be set up"
    READABLE = "has hidden tests that the agent can read in the repository"


class Finding(Struct, frozen=True):
    flaw: Flaw
    detail: str = ""


class _Unjudged(Exception):
    pass


def patch_changes(patch: Path, spare: Path) -> list[Change]:
    """The paths that a patch from anywhere touches."""
    if not patch.read_bytes().strip():
        return []
    repository = neutral_repository(spare)
    # Of a renamed file, git lists the new name only; reversed, the old one.
    listings = (git(repository, "apply", "--numstat", "-z", *way, patch) for way in ((), ("-R",)))
    names = {line.split("\t", 2)[2] for listing in listings for line in paths(listing)}
    if outside := [name for name in names if name.startswith("/") or {"..", ".git"} & set(name.split("/"))]:
        raise GitError(f"{outside[0]} is not inside the tree")
    return [Change(name) for name in sorted(names)]


class Trial:
    """Scores with the code that scores runs. Raises BadAnswer when this machine cannot start the tests."""

    def __init__(self, site: Site, task: Task, inputs: Inputs, commit: str, repeats: int) -> None:
        self._site = site
        self._task = task
        self._inputs = inputs
        self._commit = commit
        self._repeats = repeats

    def finding(self, metric: str, also: Sequence[str] = (), *, hasty: bool = False) -> Finding | None:
        """`also` must hold for the solution too. `hasty` takes the first wrong or slow answer as final."""
        with self._site.spare() as spare:
            untouched = Subject(self._inputs, self._commit, self._task.judging, [], spare / "none.patch")
            try:
                if self._task.solution:
                    patch = spare / "solution.patch"
                    patch.write_bytes(self._site.contents[self._task.solution])
                    self._site.template(self._inputs, self._commit)
                    try:
                        solved = replace(untouched, changes=patch_changes(patch, spare / "git"), patch=patch)
                        if found := self._repeat(solved, metric, hasty, solved=True) or self._once(
                            solved, also
                        ):
                            return found
                    except GitError as error:
                        return Finding(Flaw.DOES_NOT_APPLY, str(error))
                return self._repeat(untouched, metric, hasty, solved=False)
            except (SetupFailed, _Unjudged) as error:
                return Finding(Flaw.UNPREPARED, str(error))

    def leak(self, history: bool) -> Finding | None:
        """The hidden files were committed at or before the etalon, other than as its visible tests."""
        if not (hidden := self._task.judging.hidden):
            return None
        folder = self._site.source(self._inputs.repo, self._inputs.etalon, self._commit).folder
        blobs = {name: _blob_id(self._site.contents[key]) for name, key in hidden.files.items()}
        visible = Repository(folder, self._task.repo, ours=True).objects(f"{self._commit}:{n}" for n in blobs)
        secret = {
            n: blob for n, blob in blobs.items() if visible.get(f"{self._commit}:{n}") != (blob, "blob")
        }
        reach = self._commit if history else f"{self._commit}^{{tree}}"
        objects = git(folder, "rev-list", "--objects", "--no-object-names", reach).decode()
        if secret and all(blob in objects for blob in secret.values()):
            return Finding(Flaw.READABLE, f"the etalon or its history holds a copy of {', '.join(secret)}")
        return None

    def _repeat(self, subject: Subject, metric: str, hasty: bool, *, solved: bool) -> Finding | None:
        answers = [self._score(subject, metric)]
        passed, reason = answers[0]
        if reason.startswith("the tests timed out"):
            # Too long to repeat. A hang is a true failure, but one that every failing run would wait for.
            return Finding(Flaw.SLOW, reason) if solved or hasty else None
        if passed == solved or not hasty:
            answers += [self._score(subject, metric) for _ in range(self._repeats - 1)]
        passes = sum(passed for passed, _ in answers)
        reason = next((reason for passed, reason in answers if not passed), "")
        if 0 < passes < len(answers):
            tree = "with the solution" if solved else "untouched"
            return Finding(Flaw.FLAKY, f"passed {passes} of {len(answers)} times {tree}; {reason}")
        if bool(passes) != solved:
            return Finding(Flaw.FAILS_SOLVED if solved else Flaw.PASSES_UNTOUCHED, reason)
        return None

    def _once(self, solved: Subject, metrics: Sequence[str]) -> Finding | None:
        for metric in metrics:
            passed, reason = self._score(solved, metric)
            if not passed:
                return Finding(Flaw.FAILS_SOLVED, f"{metric}: {reason}")
        return None

    def _score(self, subject: Subject, metric: str) -> tuple[bool, str]:
        values, reasons = check(self._site, subject, [metric])
        if values[metric] is None:
            raise _Unjudged(reasons[metric])
        return values[metric], reasons.get(metric, "")


def _blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
