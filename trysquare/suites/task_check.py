"""Checks that a task tells work from no work: its tests must fail untouched and pass with the solution."""

import hashlib
from collections.abc import Collection, Mapping
from enum import StrEnum
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from trysquare.execution.survey import HIDDEN, Survey, open_survey, trial_of
from trysquare.runners.task_tests import TaskTests
from trysquare.spec.model import Contents, Inputs, Task, digest
from trysquare.suites.check_pool import CheckPool
from trysquare.suites.literals import is_stated, needed_literals
from trysquare.suites.new_names import needed_names
from trysquare.suites.source_text import SourceText, patched_files
from trysquare.validators.base import Answer, BadPatch, ScoringInput, UnpreparedTree
from trysquare.workspace.git import GitError, git
from trysquare.workspace.repository import Repository


class Flaw(StrEnum):
    PASSES_UNTOUCHED = "passes untouched"
    FAILS_SOLVED = "fails with the solution"
    FAILS_A_CHECK = "has a solution that fails another check"
    FLAKY = "is flaky"
    SLOW = "has tests that time out (--timeout)"
    DOES_NOT_APPLY = "has a solution that does not apply"
    UNPREPARED = "cannot be set up"
    READABLE = "has hidden tests that the agent can read in the repository"
    UNNAMED = "has tests that need a name or a text which the agent is not given"


class TaskFault(Struct, frozen=True):
    flaw: Flaw
    detail: str = ""


def task_name(task: Task) -> str:
    """Return the id, which commands take, with the title, which people read."""
    return f"{task.id or '[task]'}  {task.title}".rstrip()


class TaskCheck:
    """Tries one task with the code that scores runs, and raises BadAnswer if its tests cannot start."""

    def __init__(
        self, pool: CheckPool, task: Task, inputs: Inputs, contents: Contents, commit: str | None
    ) -> None:
        self._pool = pool
        self._task = task
        self._inputs = inputs
        self._contents = contents
        self.source = pool.executor.fetch(replace(inputs, bricks=()), commit)
        self.tests = TaskTests()
        """These are the task's hidden tests, once `fault` has found them."""
        self.reported = False
        """This says whether the runner reported them one by one."""
        self.unmet: dict[str, str] = {}
        """This has what became of each of them that does not pass untouched."""
        self.steady = False
        """Set this if the hidden tests have been repeated before. One right answer then suffices."""

    def fingerprint(self, repeats: int) -> str:
        """Return a digest of all that the hidden tests' steadiness depends on."""
        inputs, judging = self._inputs, self._task.judging
        assert judging.hidden
        tests = (judging.hidden.files, judging.hidden.command, judging.prepare, self._task.solution)
        tree = (
            self.source.commit,
            inputs.install,
            inputs.setup,
            inputs.cell_setup,
            inputs.network,
            inputs.image,
        )
        return digest([tests, tree, repeats])

    def fault(
        self, criteria: Collection[str], repeats: int, also: Collection[str] = (), *, hasty: bool = False
    ) -> TaskFault | None:
        """Try the task on the test metrics in `criteria`. The solution must also meet `also`.

        `hasty` takes one bad answer as final.
        """
        pool, commit = self._pool, self.source.commit
        try:
            with open_survey(
                pool.scorer, pool.executor.scratch, self._task, self._inputs, commit, self._contents
            ) as survey:
                faults = (self._tell_apart(survey, metric, repeats, hasty) for metric in criteria)
                return next(filter(None, faults), None) or self._once(survey, also)
        except (GitError, BadPatch) as error:
            return TaskFault(Flaw.DOES_NOT_APPLY, str(error))
        except UnpreparedTree as error:
            return TaskFault(Flaw.UNPREPARED, str(error))

    def unnamed(self, told: Mapping[str, str]) -> TaskFault | None:
        """Find new names and texts that the hidden tests need. `told` has what each cell gives its agent."""
        hidden, solution = self._task.judging.hidden, self._task.solution
        if not (hidden and solution):
            return None
        code = patched_files(self._contents[solution].decode(errors="replace"))
        tests = [SourceText.whole(name, self._contents[key]) for name, key in hidden.files.items()]
        code = [file for file in code if str(file.path) not in hidden.files]
        needed = needed_names(code, tests, self.source.folder, self.source.commit)
        literals = needed_literals(code, tests, self.source.folder, self.source.commit)
        for cell, text in told.items():
            missing = [f"{name} ({needed[name]})" for name in needed if not is_stated(name, text)]
            missing += [repr(one) for one in literals if one not in needed and not is_stated(one, text)]
            if names := ", ".join(missing):
                return TaskFault(Flaw.UNNAMED, f"in neither the etalon nor the prompt of {cell!r}: {names}")
        return None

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

    def _tell_apart(self, survey: Survey, metric: str, repeats: int, hasty: bool) -> TaskFault | None:
        """Find what keeps `metric` from being always true with the solution and always false without."""

        def score(tree: ScoringInput) -> Answer:
            return self._score(survey, tree, metric)

        def passes(answer: Answer) -> bool:
            return survey.passes(self.tests, answer) if metric == HIDDEN else bool(answer.metrics[metric])

        reasons, first_untouched = [], cache(lambda: score(survey.untouched))
        # Most commits that make no task show it here, before their solution's own install is made.
        if hasty and first_untouched().metrics[metric]:
            cases = trial_of(first_untouched()).cases.values()
            if all(case.status == "passed" for case in cases):
                return TaskFault(Flaw.PASSES_UNTOUCHED)
        for tree in filter(None, (survey.solved, survey.untouched)):
            solved = tree is survey.solved
            answers = [score(tree) if solved else first_untouched()]
            if answers[0].timed_out:
                # It is too slow to repeat. A hang is a true failure, but each failing run would wait for it.
                return TaskFault(Flaw.SLOW, answers[0].reasons[metric]) if solved or hasty else None
            shows_tests = metric == HIDDEN and (solved or not survey.solved)
            if shows_tests:
                self.tests, self.reported = survey.tests_from(answers), bool(trial_of(answers[0]).cases)
            if metric == HIDDEN and not solved:
                self.unmet = self.tests.unmet(trial_of(answers[0]))
            settled = passes(answers[0]) != solved or (hasty and solved and passes(first_untouched()))
            known = self.steady and metric == HIDDEN and passes(answers[0]) == solved
            if not (known or (hasty and settled)):
                answers += [score(tree) for _ in range(repeats - 1)]
            if shows_tests:
                self.tests = survey.tests_from(answers)
            count = sum(map(passes, answers))
            reason = next((answer.reasons[metric] for answer in answers if not answer.metrics[metric]), "")
            reasons.append(reason)
            if 0 < count < len(answers):
                which = "with the solution" if solved else "untouched"
                return TaskFault(Flaw.FLAKY, f"passed {count} of {len(answers)} times {which}; {reason}")
            if bool(count) != solved:
                # If the rest pass untouched, the tests that need the work are among those left out.
                unsolved = survey.solved and reasons[0]
                return (
                    TaskFault(Flaw.FAILS_SOLVED, reasons[0]) if unsolved else TaskFault(Flaw.PASSES_UNTOUCHED)
                )
        return None

    def _once(self, survey: Survey, metrics: Collection[str]) -> TaskFault | None:
        for metric in metrics if survey.solved else ():
            assert survey.solved
            if not (answer := self._score(survey, survey.solved, metric)).metrics[metric]:
                return TaskFault(Flaw.FAILS_A_CHECK, f"{metric}: {answer.reasons[metric]}")
        return None

    def _score(self, survey: Survey, tree: ScoringInput, metric: str) -> Answer:
        answer, judging = survey.score(tree, metric), tree.judging
        if metric != "tests" or tree is not survey.solved or answer.metrics[metric] or not judging.hidden:
            return answer
        # A solution leaves out the changes to the tests, which an agent would make along with it.
        hidden = replace(judging.hidden, command=judging.test_command, report=False, fail_to_pass=())
        updated = survey.score(replace(tree, judging=replace(judging, hidden=hidden)))
        return Answer({metric: True}, {}) if updated.metrics[HIDDEN] else answer


def _blob_id(data: bytes, like: str) -> str:
    """Return git's id of a file, by the same hash function as the id `like`."""
    hashing = hashlib.sha1 if len(like) == 40 else hashlib.sha256
    return hashing(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
