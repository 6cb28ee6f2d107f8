"""The mode `checks`: built-in metrics that need no code."""

from collections.abc import Callable, Sequence

from trysquare.assay.answers import Metric, Unstarted, payload
from trysquare.assay.globs import matches
from trysquare.assay.suite import Execution, Ran, run_suite
from trysquare.errors import Interrupted, suggestion
from trysquare.spec.model import Validator, digest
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


def _tests(scoring: ScoringInput, trees: RunTrees) -> tuple[Metric, Execution]:
    with trees.patched() as workspace:
        return _run_tests("tests", scoring.judging.test_command or (), scoring, workspace)


def _hidden_tests(scoring: ScoringInput, trees: RunTrees) -> tuple[Metric, Execution]:
    hidden = scoring.judging.hidden
    assert hidden
    with trees.patched(hidden.protected) as workspace:
        settings = changed_settings(scoring, trees, workspace.path) if hidden.protected else {}
        place(workspace.path, settings)
        for name, key in hidden.files.items():
            mode = EXECUTABLE if name in hidden.executable else REGULAR
            File(mode, scoring.contents[key]).put(workspace.path, name)
        metric, execution = _run_tests("hidden_tests", hidden.command, scoring, workspace)
    names = (change.path for change in scoring.work if change.path not in hidden.files)
    undone = [name for name in names if name in settings or matches(name, hidden.protected)]
    # A `protected` that is too wide fails correct work, and nothing else would show it.
    if undone and metric.value is False:
        metric.reason += f"\nprotected, so put back first: {', '.join(undone[:10])}"
    return metric, execution


def _run_tests(
    name: str, command: Sequence[str], scoring: ScoringInput, workspace: Workspace
) -> tuple[Metric, Execution]:
    def run(argv: Sequence[str], timeout: float) -> Ran:
        if (outcome := workspace.run(argv, timeout=timeout)).how == "interrupted":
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
    metrics = {n: tested[n][0] if n in tested else _FROM_THE_RECORD[n](scoring) for n in validator.metrics}
    answer = read_answer(payload(metrics), validator.metrics)
    answer.executions = [execution for _, execution in tested.values()]
    answer.timed_out = [execution.name for execution in answer.executions if execution.result == "timeout"]
    return answer


MODE = Mode(ChecksTable, _load, _answer)
