"""Checks that a task tells work from no work: its tests must fail untouched and pass with the solution."""

import hashlib
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from trysquare.archive.records import Change
from trysquare.spec.model import Contents, Inputs, Run, Task
from trysquare.suites.check_pool import CheckPool
from trysquare.validators.base import Answer, BadPatch, ScoringInput, UnpreparedTree
from trysquare.validators.checks import built_in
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


class TaskFault(Struct, frozen=True):
    flaw: Flaw
    detail: str = ""


def patch_changes(patch: Path, folder: Path) -> list[Change]:
    """Return the paths that a patch from anywhere touches."""
    if not patch.read_bytes().strip():
        return []
    repository = neutral_repository(folder)
    # Of a renamed file, git lists the new name only; reversed, the old one.
    listings = (git(repository, "apply", "--numstat", "-z", *way, patch) for way in ((), ("-R",)))
    names = {line.split("\t", 2)[2] for listing in listings for line in paths(listing)}
    if outside := [name for name in names if name.startswith("/") or {"..", ".git"} & set(name.split("/"))]:
        raise GitError(f"{outside[0]} is not inside the tree")
    return [Change(name) for name in sorted(names)]


class TaskCheck:
    """Tries one task with the code that scores runs, and raises BadAnswer if its tests cannot start."""

    def __init__(
        self, pool: CheckPool, task: Task, inputs: Inputs, contents: Contents, commit: str | None
    ) -> None:
        self._pool = pool
        self._task = task
        self._inputs = inputs
        self._contents = contents.only([*inputs.digests(), *task.answers])
        self.source = pool.executor.fetch(replace(inputs, bricks=()), commit)

    def fault(
        self, metric: str, repeats: int, also: Sequence[str] = (), *, hasty: bool = False
    ) -> TaskFault | None:
        """Try the task. The solution must also meet `also`. `hasty` takes one bad answer as final."""
        with TemporaryDirectory(dir=self._pool.executor.scratch) as name:
            folder, task = Path(name), self._task
            run = Run("", "", 0, task.id)
            untouched = ScoringInput(
                run, self._inputs, self.source.commit, task.judging, self._contents, [], folder
            )
            try:
                if task.solution:
                    (folder / "diff.patch").write_bytes(self._contents[task.solution])
                    solved = replace(untouched, changes=patch_changes(folder / "diff.patch", folder / "git"))
                    found = self._repeat(solved, metric, repeats, hasty, solved=True)
                    if found := found or self._once(solved, also):
                        return found
                return self._repeat(untouched, metric, repeats, hasty, solved=False)
            except (GitError, BadPatch) as error:
                return TaskFault(Flaw.DOES_NOT_APPLY, str(error))
            except UnpreparedTree as error:
                return TaskFault(Flaw.UNPREPARED, str(error))

    def leak(self, history: bool) -> TaskFault | None:
        """Find hidden files that were committed at or before the etalon, other than as its visible tests."""
        if not (hidden := self._task.judging.hidden):
            return None
        folder, commit = self.source.folder, self.source.commit
        blobs = {name: _blob_id(self._contents[key], commit) for name, key in hidden.files.items()}
        visible = Repository(folder, self._task.repo, ours=True).objects(f"{commit}:{n}" for n in blobs)
        secret = {n: blob for n, blob in blobs.items() if visible.get(f"{commit}:{n}") != (blob, "blob")}
        reach = commit if history else f"{commit}^{{tree}}"
        objects = git(folder, "rev-list", "--objects", "--no-object-names", reach).decode()
        if secret and all(blob in objects for blob in secret.values()):
            return TaskFault(Flaw.READABLE, f"the etalon or its history holds a copy of {', '.join(secret)}")
        return None

    def _repeat(
        self, run: ScoringInput, metric: str, repeats: int, hasty: bool, *, solved: bool
    ) -> TaskFault | None:
        answers = [self._score(run, metric)]
        if answers[0].timed_out:
            # It takes too long to repeat. A hang is a true failure, but every failing run would wait for it.
            return TaskFault(Flaw.SLOW, answers[0].reasons[metric]) if solved or hasty else None
        if answers[0].metrics[metric] == solved or not hasty:
            answers += [self._score(run, metric) for _ in range(repeats - 1)]
        passes = sum(answer.metrics[metric] for answer in answers)
        reason = next((answer.reasons[metric] for answer in answers if not answer.metrics[metric]), "")
        if 0 < passes < len(answers):
            tree = "with the solution" if solved else "untouched"
            return TaskFault(Flaw.FLAKY, f"passed {passes} of {len(answers)} times {tree}; {reason}")
        if bool(passes) != solved:
            return TaskFault(Flaw.FAILS_SOLVED if solved else Flaw.PASSES_UNTOUCHED, reason)
        return None

    def _once(self, solved: ScoringInput, metrics: Sequence[str]) -> TaskFault | None:
        for metric in metrics:
            if not (answer := self._score(solved, metric)).metrics[metric]:
                return TaskFault(Flaw.FAILS_SOLVED, f"{metric}: {answer.reasons[metric]}")
        return None

    def _score(self, run: ScoringInput, metric: str) -> Answer:
        answer = self._pool.scorer.score(built_in((metric,)), run)
        if answer.metrics[metric] is None:
            raise UnpreparedTree(answer.reasons[metric])
        return answer


def _blob_id(data: bytes, like: str) -> str:
    """Return git's id of a file, by the same hash function as the id `like`."""
    hashing = hashlib.sha1 if len(like) == 40 else hashlib.sha256
    return hashing(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
