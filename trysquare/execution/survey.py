"""Finds a task's tests, by running them on its untouched tree and with its solution."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from trysquare.execution.scoring import Scorer
from trysquare.runners.task_tests import TaskTests, Trial, from_hidden_files, from_solution
from trysquare.spec.model import Contents, Inputs, Run, Task
from trysquare.validators.base import Answer, BadAnswer, ScoringInput, UnpreparedTree
from trysquare.validators.checks import built_in
from trysquare.workspace.patch import changes_in

HIDDEN = "hidden_tests"
REPEATS = 3
"""The tests are run this many times, to find those that are flaky."""


class Survey:
    """Scores a task's two known trees with the code that scores runs. `open_survey` makes one."""

    def __init__(self, scorer: Scorer, untouched: ScoringInput, solved: ScoringInput | None) -> None:
        self._scorer = scorer
        self.untouched = untouched
        self.solved = solved

    def score(self, tree: ScoringInput, metric: str = HIDDEN) -> Answer:
        answer = self._scorer.score(built_in((metric,)), tree)
        if answer.metrics[metric] is None:
            raise UnpreparedTree(answer.reasons[metric])
        return answer

    def tests_from(self, answers: list[Answer]) -> TaskTests:
        """Return the tests that these answers show. They are on the solution, if the task has one."""
        hidden, trials = self.untouched.judging.hidden, [trial_of(answer) for answer in answers]
        assert hidden
        files = {name: self.untouched.contents[key] for name, key in hidden.files.items()}
        if not self.solved:
            return from_hidden_files(trials, files)
        if not any(trial.cases for trial in trials):
            return TaskTests()
        return from_solution(trials, files, [change.path for change in self.solved.changes])

    def passes(self, tests: TaskTests, answer: Answer) -> bool:
        """Say whether the tree that gave this answer would pass, had it been scored on these tests."""
        hidden, trial = self.untouched.judging.hidden, trial_of(answer)
        if hidden and hidden.fail_to_pass:
            return bool(answer.metrics[HIDDEN])
        return not answer.timed_out and bool(trial.cases or answer.metrics[HIDDEN]) and tests.is_met(trial)

    def find_tests(self) -> TaskTests:
        """Return the task's tests, or raise BadAnswer if they could not tell a right run from a wrong one."""
        answers = [self.score(self.solved or self.untouched)]
        if trial_of(answers[0]).cases and not answers[0].timed_out:
            answers += [self.score(self.solved or self.untouched) for _ in range(REPEATS - 1)]
        tests = self.tests_from(answers)
        failed = next((answer for answer in answers if not answer.metrics[HIDDEN]), None)
        # Tests that fail with the solution are left out, and those that remain must still need the work.
        if self.solved and failed:
            usable = all(self.passes(tests, answer) for answer in answers)
            if not usable or self.passes(tests, self.score(self.untouched)):
                raise BadAnswer(f"the task's own solution fails its hidden tests: {failed.reasons[HIDDEN]}")
        return tests


@contextmanager
def open_survey(
    scorer: Scorer, scratch: Path, task: Task, inputs: Inputs, commit: str, contents: Contents
) -> Iterator[Survey]:
    """Yield the task's survey, or raise GitError if its solution is no patch."""
    with TemporaryDirectory(dir=scratch) as name:
        folder, needed = Path(name), contents.only([*inputs.digests(), *task.answers])
        (folder / "diff.patch").touch()
        untouched = ScoringInput(Run("", "", 0, task.id), inputs, commit, task.judging, needed, [], folder)
        untouched = replace(untouched, solution=task.solution)
        solved = None
        if task.solution:
            (folder / "diff.patch").write_bytes(contents[task.solution])
            solved = replace(untouched, changes=changes_in(folder / "diff.patch", folder))
        yield Survey(scorer, untouched, solved)


def trial_of(answer: Answer) -> Trial:
    assert answer.trial
    return answer.trial
