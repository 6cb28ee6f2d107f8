"""Tries every task of a scenario with no agent, for `tasks check`."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from trysquare.errors import Refusal, suggestion
from trysquare.launch.events import Advanced, Events, Progress
from trysquare.plan.preconditions import check_files, local_commits, oversights
from trysquare.spec.model import Experiment, Inputs, Task, digest
from trysquare.suites.check_pool import CheckPool
from trysquare.suites.task_check import Flaw, TaskCheck, TaskFault
from trysquare.validators.base import BadAnswer
from trysquare.wording import counted

_TRUE_OR_FALSE = ("delivered", "in_scope", "tests", "hidden_tests")
_FIXES = {
    Flaw.PASSES_UNTOUCHED: "give it a test that needs the change",
    Flaw.FAILS_SOLVED: "mend the command, `setup` or `protected`",
    Flaw.FLAKY: "leave the unsteady test out of the command",
    Flaw.SLOW: "run fewer tests, or raise [protocol] timeout",
    Flaw.DOES_NOT_APPLY: "make the patch with `git diff` against the etalon",
    Flaw.UNPREPARED: "mend `setup` or `prepare`",
    Flaw.READABLE: "choose an etalon from before they were committed",
}


def check_tasks(
    experiment: Experiment, only: Sequence[str], repeats: int, pool: CheckPool, events: Events
) -> bool:
    """Try each task, say what came of it, and return whether none is bad."""
    tasks = _selected(experiment, only)
    check_files(experiment)
    commits = local_commits(experiment, tasks, {})
    inputs = experiment.cells[experiment.verdict.reference].inputs
    uses = Counter(_template_key(inputs[task.id]) for task in tasks)
    verdict, built_in = experiment.verdict, _built_in(experiment)
    needed = [name for name in dict.fromkeys([verdict.criterion, *verdict.validity]) if name in built_in]
    commits_used: dict[str, str] = {}

    def examine(task: Task) -> TaskFault | None:
        own, metric = inputs[task.id], "hidden_tests" if task.judging.hidden else "tests"
        check = TaskCheck(pool, task, own, experiment.contents, commits.get((task.repo, task.etalon)))
        commits_used[task.id] = check.source.commit
        history = any(cell.inputs[task.id].history for cell in experiment.cells.values())
        also = [name for name in needed if name != metric]
        try:
            return check.fault(metric, repeats, also) or check.leak(history)
        except BadAnswer as error:
            return TaskFault(Flaw.UNPREPARED, str(error))

    bad: dict[Flaw, list[str]] = {}
    with pool:
        pool.need_sandbox()
        events.emit(Progress("tasks", len(tasks)))
        for task, fault in pool.each(examine, tasks):
            events.say(_line(task, fault))
            events.emit(Advanced())
            uses[key := _template_key(inputs[task.id])] -= 1
            if not uses[key]:
                pool.executor.discard(inputs[task.id], commits_used[task.id])
            if fault:
                bad.setdefault(fault.flaw, []).append(_name(task))
        events.emit(Progress())
    flawed = {name for names in bad.values() for name in names}
    unsolved = sum(not task.solution and _name(task) not in flawed for task in tasks)
    events.say(f"\n{len(tasks) - len(flawed) - unsolved} of {counted(len(tasks), 'task')} sound.")
    for flaw, names in bad.items():
        events.say(f"  {flaw}: {', '.join(names)}. Remove the task, or {_FIXES[flaw]}.")
    if unsolved:
        events.say(
            f"! With no `solution`, nothing shows that {counted(unsolved, 'task')} can be solved: "
            "tests that cannot run at all fail untouched too."
        )
    for line in oversights(experiment):
        events.say(line)
    return not bad


def _selected(experiment: Experiment, only: Sequence[str]) -> list[Task]:
    for name in only:
        if name not in experiment.tasks:
            raise Refusal(
                f"--only-task cannot be {name!r}. {suggestion(name, filter(None, experiment.tasks))}"
            )
    tasks = [task for task in experiment.tasks.values() if not only or task.id in only]
    # Visible tests that only guard against breakage are meant to pass untouched.
    by_tests = experiment.verdict.criterion == "tests" and "tests" in _built_in(experiment)
    if blind := [_name(task) for task in tasks if not (task.judging.hidden or by_tests)]:
        raise Refusal(
            f"{experiment.file.name}: there is nothing to check in {', '.join(blind[:10])}. Give each task "
            '`hidden` tests, or make the built-in "tests" the criterion, or choose tasks with --only-task.'
        )
    # Those that share a tree go together, so that it is removed early.
    first = {(task.repo, task.etalon): place for place, task in reversed(list(enumerate(tasks)))}
    return sorted(tasks, key=lambda task: first[task.repo, task.etalon])


def _built_in(experiment: Experiment) -> set[str]:
    declared = {name for v in experiment.validators if v.mode == "checks" for name in v.metrics}
    return declared.intersection(_TRUE_OR_FALSE)


def _template_key(inputs: Inputs) -> str:
    return digest([inputs.repo, inputs.etalon, inputs.history, inputs.setup])


def _name(task: Task) -> str:
    return task.id or "[task]"


def _line(task: Task, fault: TaskFault | None) -> str:
    if fault:
        return f"!!  {_name(task)}  {fault.flaw}\n{indent(fault.detail, '      ')}".rstrip()
    return f"ok  {_name(task)}  fails untouched{', passes with the solution' if task.solution else ''}"
