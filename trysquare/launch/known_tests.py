"""Keeps each task's tests in the archive, so that they are found once and every run meets the same ones."""

from pathlib import Path

from msgspec.structs import replace

from trysquare.archive.files import read_record, write_record
from trysquare.archive.records import Record
from trysquare.execution.once import Once
from trysquare.execution.scoring import Scorer
from trysquare.execution.survey import open_survey
from trysquare.runners.task_tests import TaskTests
from trysquare.spec.model import Experiment, digest
from trysquare.validators.base import BadAnswer, ScoringInput
from trysquare.workspace.git import GitError


class FoundTests(Record):
    task: str
    tests: TaskTests


class KnownTests:
    """Any thread may use it. The tests are found in the reference cell's set-up, for all cells alike."""

    def __init__(self, experiment: Experiment, scorer: Scorer, folder: Path, scratch: Path) -> None:
        self._experiment = experiment
        self._scorer = scorer
        self._folder = folder
        self._scratch = scratch
        self._once = Once()

    def given_to(self, run: ScoringInput, *, anew: bool) -> ScoringInput:
        """Return the run with its task's tests. `anew` finds them again, once in this launch."""
        experiment = self._experiment
        task = experiment.tasks[run.run.task]
        if not task.judging.hidden or task.judging.hidden.fail_to_pass:
            return run
        own = experiment.cells[experiment.verdict.reference].inputs[task.id]
        # A test that only some cells are given cannot be asked of the others.
        cells = [cell.inputs[task.id].bricks for cell in experiment.cells.values()]
        given = tuple(b for b in own.bricks if b.kind == "files" and all(b in bricks for bricks in cells))
        # A run of the first release had the whole network, which the scenario need not say.
        declared = {cell.inputs[task.id].network for cell in experiment.cells.values()}
        network = own.network if run.inputs.network in declared else run.inputs.network
        inputs = replace(own, image=run.inputs.image, bricks=given, network=network)
        place = (own.setup, own.cell_setup, own.history, inputs.image, network)
        installed = [own.install, own.install_files] if own.install else []
        key = digest([run.commit, task.judging, task.solution, place, given, *installed])
        path = self._folder / f"{key[:16]}.json"

        def find() -> TaskTests:
            if not anew and (found := read_record(path, FoundTests)):
                return found.tests
            try:
                with open_survey(
                    self._scorer, self._scratch, task, inputs, run.commit, experiment.contents
                ) as survey:
                    tests = survey.find_tests()
            except (BadAnswer, GitError) as error:
                advice = "`trysquare tasks check` says what to mend. Scoring again is free."
                raise BadAnswer(f"the task's tests cannot be found: {error}\n{advice}") from None
            self._folder.mkdir(exist_ok=True)
            write_record(path, FoundTests(task=task.id, tests=tests))
            return tests

        return replace(run, tests=self._once(key, find))
