"""One scoring, from a run's patch to a validator's answer.

`Scorer.score` has the executor score once, and once more, alone, if the machine may have caused the answer.
`score_once` is what the executor then does: it lets the validator ask for the run's tree, which
`RebuiltTrees` makes from the template and the patch, and it redacts the answer.
"""

import errno
import shutil
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from trysquare.agents.files.placing import placement
from trysquare.assay.globs import matches
from trysquare.assay.suite import Execution, Retry
from trysquare.errors import DamagedTree, Refusal, SetupFailed
from trysquare.execution import installs, templates
from trysquare.execution.executor import Executor
from trysquare.execution.host import Host
from trysquare.execution.redaction import label, replaced
from trysquare.execution.requirements import cannot_isolate
from trysquare.spec.model import Validator
from trysquare.validators import MODES
from trysquare.validators.base import Answer, BadAnswer, BadPatch, ScoringInput, UnpreparedTree
from trysquare.validators.checks import built_in
from trysquare.workspace import cargo, patch
from trysquare.workspace.files import LINK, File
from trysquare.workspace.git import GitError
from trysquare.workspace.workspace import Workspace

SLACK_FACTOR, SLACK_SECONDS = 4, 5
"""A test command that timed out gets this many times its longest known duration, plus these seconds."""
_FULL_DISK = 10_000_000
_TestKey = tuple[str, str]
"""A task, and the name of one of its test commands."""


class Scorer:
    """Scores runs from any thread, so that what the machine causes is never a score."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._turns = _SharedOrAlone()
        self._seconds: dict[tuple[_TestKey, str], float] = defaultdict(float)
        """The longest that each test command has taken, by how it ended."""

    def score(self, validator: Validator, run: ScoringInput) -> Answer:
        """Return the validator's answer, or raise BadAnswer."""
        first: list[Execution] = []
        try:
            with self._turns.shared():
                answer = self._executor.score(validator, run)
                self._note_durations(run, first := answer.executions, ("passed", "failed"))
            if all(execution.result in ("passed", "failed") for execution in first):
                return answer
        except BadAnswer as bad:
            if not bad.disturbed:
                raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, None):
                raise
        with self._turns.alone():
            hung = (execution.name for execution in first if execution.result == "timeout")
            limits = {name: limit for name in hung if (limit := self._time_limit((run.run.task, name)))}
            unprepared = any(execution.result == "unprepared" for execution in first)
            retry = Retry(limits, prepare_works=unprepared and self._prepare_works(run))
            answer = self._executor.score(validator, replace(run, retry=retry))
            self._note_durations(run, answer.executions, ("passed", "failed", "timeout"))
        return answer

    def _note_durations(
        self, run: ScoringInput, executions: list[Execution], results: Collection[str]
    ) -> None:
        for name, result, seconds in executions:
            if result in results:
                key = (run.run.task, name), result
                self._seconds[key] = max(self._seconds[key], seconds)

    def _time_limit(self, test: _TestKey) -> float | None:
        """Return how long to wait for a test command the second time, or None for the whole timeout.

        Failing tests may end at once, so their time is trusted only after one hang has had the whole timeout.
        """
        passed, failed, hung = (self._seconds[test, result] for result in ("passed", "failed", "timeout"))
        return SLACK_FACTOR * max(passed, failed) + SLACK_SECONDS if passed or hung else None

    def _prepare_works(self, run: ScoringInput) -> bool:
        """Return whether `prepare` passes on the untouched tree, in which case the patch broke the build."""
        *steps, last = run.judging.prepare
        judging = replace(run.judging, prepare=tuple(steps), test_command=last)
        try:
            answer = self._executor.score(built_in(("tests",)), replace(run, changes=[], judging=judging))
        except BadAnswer:
            return False
        return answer.metrics["tests"] is True


def score_once(host: Host, validator: Validator, run: ScoringInput) -> Answer:
    """Run the validator on this machine, and take its credentials and paths out of the answer."""
    sealed = run.inputs.network != "host"
    probe = partial(cannot_isolate, host.machine, host.sandbox, sealed=sealed)
    if validator.runs_code and (problem := host.once(("sandbox", sealed), probe)):
        raise Refusal(problem)
    trees, answer_of = RebuiltTrees(host, run), MODES[validator.mode].answer
    assert answer_of
    try:
        answer = answer_of(validator, run, trees)
    except (GitError, SetupFailed, DamagedTree) as error:
        cause = host.redaction.text(f"the run's tree cannot be rebuilt: {error}")
        if isinstance(error, SetupFailed):
            raise UnpreparedTree(cause) from None
        raise (BadPatch if isinstance(error, GitError) else BadAnswer)(cause, disturbed=True) from None
    except BadAnswer as bad:
        redact = host.redaction.also(trees.secrets)
        raise BadAnswer(redact.text(str(bad)), redact.text(bad.output), bad.disturbed) from None
    failed = any(execution.result in ("disturbed", "unprepared") for execution in answer.executions)
    if failed and shutil.disk_usage(host.scratch).free < _FULL_DISK:
        raise OSError(errno.ENOSPC, "No space left on device", str(host.machine.workdir))
    for name in answer.reasons if trees.not_installed else ():
        if answer.metrics[name] is False:
            answer.reasons[name] += f"\nits manifests could not be installed: {trees.not_installed}"
    redact = host.redaction.also(trees.secrets)
    return replace(answer, metrics=redact.within(answer.metrics), reasons=redact.within(answer.reasons))


class RebuiltTrees:
    """A run's trees on this machine. `RunTrees` says what each method does."""

    def __init__(self, host: Host, run: ScoringInput) -> None:
        self._host = host
        self._run = run
        self.secrets: dict[str, str] = {}
        """The credentials that are in the trees which were lent."""
        self.not_installed = ""
        """This says why the manifests that the run edited could not be installed, if so."""

    @contextmanager
    def patched(self, protected: Sequence[str] = ()) -> Iterator[Workspace]:
        host, run, network = self._host, self._run, self._run.inputs.network
        with templates.watched(host, run.inputs, run.commit, run.contents) as template:
            placed = placement(run.inputs, run.contents, template).files
            names = [patch.real_name(change) for change in run.changes]
            found = {name: placed[name] if name in placed else template.file(name) for name in names}
            diff, base = run.folder / "diff.patch", run.folder / "base.patch"
            start, patches = (dict.fromkeys(names), [base, diff]) if base.exists() else (found, [diff])
            # What `setup` wrote is masked in the patch, and `prepare` may need it as it was.
            self.secrets = templates.secrets_in(host, template)
            pairs = [(label(name).encode(), value.encode()) for name, value in self.secrets.items()]
            result = host.differ.result_of(diff) or patch.apply(start, patches, host.thread_dir)
            files = replaced({name: result[name] for name in names}, pairs if len(patches) > 1 else ())
            work = {name: file for name, file in files.items() if not matches(name, protected)}
            install, self.not_installed = installs.for_patch(host, run, template, work)
            with templates.tree_of(host, template, install) as tree, host.temp_dir() as folder:
                patch.place(tree.path, placed)
                patch.place(tree.path, work)
                workspace = host.workspace(tree.path, folder, run.inputs, template.source, install)
                # Cargo follows a new link to an old file, and takes it for unchanged.
                if any(file and file.mode == LINK for file in (*files.values(), *found.values())):
                    cargo.make_cold(tree.path)
                with host.networked(replace(workspace, turn=host.turn(network)), network) as connected:
                    yield connected

    def original(self, name: str) -> File | None:
        run = self._run
        template = templates.template(self._host, run.inputs, run.commit, run.contents)
        placed = placement(run.inputs, run.contents, template).files
        return placed.get(name, template.file(name))

    def etalon(self) -> tuple[Path, Collection[str]]:
        checkout = templates.checkout(self._host, self._run.inputs, self._run.commit)
        return checkout.tree, checkout.source.files


class _SharedOrAlone:
    """A lock that many can share. One that wants to be alone waits for them, and lets no new one in."""

    def __init__(self) -> None:
        self._door = threading.Lock()
        self._changed = threading.Condition()
        self._inside = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._door, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield
