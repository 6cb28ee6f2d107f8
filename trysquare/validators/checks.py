"""The mode `checks`: built-in metrics that need no code."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trysquare.assay.answers import Metric, Unstarted, payload
from trysquare.assay.globs import matches
from trysquare.assay.suite import Execution, Ran, run_suite
from trysquare.errors import Interrupted, suggestion
from trysquare.processes.runner import Outcome, tail
from trysquare.runners.reporting import run_reporting
from trysquare.runners.task_tests import TaskTests, Trial, name_failures, unmet_listed
from trysquare.spec.model import Hidden, Validator, digest
from trysquare.validators.base import (
    Answer,
    BadAnswer,
    Declaration,
    Mode,
    RunTrees,
    ScoringInput,
    ValidationTable,
    read_answer,
)
from trysquare.validators.runner_settings import changed_settings
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.ignored import NOTE
from trysquare.workspace.patch import place
from trysquare.workspace.workspace import Workspace


class ChecksTable(ValidationTable, frozen=True, tag="checks"):
    pass


def _delivered(scoring: ScoringInput) -> Metric:
    why = "changed nothing but by-products" if scoring.changes else "changed nothing"
    return Metric(True) if scoring.work else Metric(False, why)


def _in_scope(scoring: ScoringInput) -> Metric:
    outside = [
        change.path for change in scoring.work if not matches(change.path, scoring.judging.scope or ())
    ]
    more = f" and {len(outside) - 10} more" if len(outside) > 10 else ""
    return Metric(False, f"outside the scope: {', '.join(outside[:10])}{more}") if outside else Metric(True)


class _Tested(NamedTuple):
    metric: Metric
    execution: Execution
    trial: Trial | None = None


def _tests(scoring: ScoringInput, trees: RunTrees) -> _Tested:
    with trees.patched() as workspace:
        command = scoring.judging.test_command or ()
        return _Tested(*_run_tests("tests", command, scoring, workspace, workspace.run))


def _hidden_tests(scoring: ScoringInput, trees: RunTrees) -> _Tested:
    hidden = scoring.judging.hidden
    assert hidden
    trials: list[Trial] = []

    def run(argv: Sequence[str], timeout: float) -> Outcome:
        outcome, cases = run_reporting(workspace, argv, timeout, hidden.report)
        trials.append(Trial(cases, outcome.ok))
        return outcome

    with trees.patched(hidden.protected) as workspace:
        settings = changed_settings(scoring, trees, workspace.path) if hidden.protected else {}
        place(workspace.path, settings)
        for name, key in hidden.files.items():
            mode = EXECUTABLE if name in hidden.executable else REGULAR
            File(mode, scoring.contents[key]).put(workspace.path, name)
        metric, execution = _run_tests("hidden_tests", hidden.command, scoring, workspace, run)
    trial = trials[0] if trials else Trial({}, exited_zero=False)
    if trials:
        metric = _by_each_test(hidden, scoring.tests or TaskTests(), trial, metric, execution)
        execution = execution._replace(result="passed") if metric.value else execution
    names = (change.path for change in scoring.work if change.path not in hidden.files)
    undone = [name for name in names if name in settings or matches(name, hidden.protected)]
    # A `protected` that is too wide fails correct work, and nothing else would show it.
    if undone and metric.value is False:
        metric.reason += f"\nprotected, so put back first: {', '.join(undone[:10])}"
    return _Tested(metric, execution, None if scoring.tests else trial)


def _by_each_test(
    hidden: Hidden, tests: TaskTests, trial: Trial, by_exit: Metric, execution: Execution
) -> Metric:
    """Return whether the hidden tests passed. `by_exit` is what the command's ending alone says."""
    if execution.result == "timeout":
        return by_exit
    unmet = unmet_listed(hidden, trial) if hidden.fail_to_pass else tests.unmet(trial)
    if unmet:
        return Metric(False, name_failures(unmet, trial, by_exit.reason))
    if hidden.report and not trial.cases:
        return Metric(False, f"no test was reported, though `report` is set\n{by_exit.reason}".strip())
    return Metric(True) if hidden.fail_to_pass or tests.is_met(trial) else by_exit


def _run_tests(
    name: str,
    command: Sequence[str],
    scoring: ScoringInput,
    workspace: Workspace,
    start: Callable[..., Outcome],
) -> tuple[Metric, Execution]:
    """Run `prepare`, and then have `start` run the command."""

    def run(argv: Sequence[str], timeout: float) -> Ran:
        outcome = (start if argv is command else workspace.run)(argv, timeout=timeout)
        if outcome.how == "interrupted":
            raise Interrupted
        return Ran.read(outcome, workspace.logs)

    touched = [change.path for change in scoring.changes]
    try:
        metric, execution = run_suite(name, scoring.judging.prepare, command, run, touched, scoring.retry)
    except Unstarted as error:
        raise BadAnswer(str(error)) from None
    return Metric(metric.value, metric.reason.replace(f"{workspace.path}/", "")), execution


_FROM_THE_RECORD: dict[str, Callable[[ScoringInput], Metric]] = {
    "delivered": _delivered,
    "in_scope": _in_scope,
    "touched": lambda scoring: Metric(sorted(change.path for change in scoring.changes)),
    "lines_changed": lambda scoring: Metric(sum(change.lines for change in scoring.work)),
}
_FROM_A_TREE = {"tests": _tests, "hidden_tests": _hidden_tests}
_NEEDED_KEYS = {"in_scope": "scope", "tests": "test_command", "hidden_tests": "hidden"}
"""The key that a check needs in every task."""


def built_in(metrics: tuple[str, ...], name: str = "checks") -> Validator:
    """Return the validator that gives these built-in metrics."""
    runs_code = not _FROM_A_TREE.keys().isdisjoint(metrics)
    return Validator(name, "checks", metrics, digest(["checks", sorted(metrics)]), runs_code=runs_code)


def _load(table: ChecksTable, declaration: Declaration) -> Validator:
    known = [*_FROM_THE_RECORD, *_FROM_A_TREE]
    for metric in table.metrics:
        if metric not in known:
            raise declaration.refuse(f"has no built-in check {metric!r}. {suggestion(metric, known)}")
        for task in declaration.tasks:
            if (key := _NEEDED_KEYS.get(metric)) and getattr(task.judging, key) is None:
                place = f"the task {task.id!r}" if task.id else "[task]"
                raise declaration.refuse(f"declares {metric!r}, which needs `{key}` in {place}. Add it.")
    return built_in(table.metrics, declaration.name)


def _answer(validator: Validator, scoring: ScoringInput, trees: RunTrees) -> Answer:
    tested = {name: _FROM_A_TREE[name](scoring, trees) for name in validator.metrics if name in _FROM_A_TREE}
    metrics = {
        n: tested[n].metric if n in tested else _FROM_THE_RECORD[n](scoring) for n in validator.metrics
    }
    if ignored := tail(scoring.folder / NOTE).splitlines():
        for name in metrics.keys() & {"delivered", *tested}:
            if metrics[name].value is False:
                metrics[name].reason += f"\nignored by git, so not in the patch: {', '.join(ignored)}"
    answer = read_answer(payload(metrics), validator.metrics)
    answer.executions = [found.execution for found in tested.values()]
    answer.trial = tested["hidden_tests"].trial if "hidden_tests" in tested else None
    answer.timed_out = [execution.name for execution in answer.executions if execution.result == "timeout"]
    return answer


MODE = Mode(ChecksTable, _load, _answer)
