"""Tries every task of a scenario with no agent, for `tasks check`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from trysquare.cluster import choose_executor
from trysquare.errors import Refusal, suggestion
from trysquare.launch.events import Advanced, Events, Progress
from trysquare.plan.preconditions import check_files, local_commits, oversights
from trysquare.spec.model import Experiment, Inputs, Task, digest
from trysquare.suites.check_pool import CheckPool, tasks_host
from trysquare.suites.prompt_origin import PromptOrigin, prompt_files
from trysquare.suites.task_check import Flaw, TaskCheck, TaskFault, task_name
from trysquare.suites.tried_commits import FILE, TriedCommits
from trysquare.validators.base import BadAnswer
from trysquare.wording import counted

_TRUE_OR_FALSE = ("delivered", "in_scope", "tests", "hidden_tests")
_FIXES = {
    Flaw.PASSES_UNTOUCHED: "give it a test that needs the change",
    Flaw.FAILS_SOLVED: "mend the command, `setup` or `protected`",
    Flaw.FAILS_A_CHECK: "mend `test_command` or `scope`, or take that check out of the metrics",
    Flaw.UNNAMED: "put them in its prompt",
    Flaw.FLAKY: "leave the unsteady test out of the command",
    Flaw.SLOW: "run fewer tests, or raise [protocol] timeout",
    Flaw.DOES_NOT_APPLY: "make the patch with `git diff` against the etalon",
    Flaw.UNPREPARED: "mend `setup` or `prepare`",
    Flaw.READABLE: "choose an etalon from before they were committed",
}


def check_tasks(experiment: Experiment, only: Sequence[str], repeats: int, events: Events) -> set[str]:
    """Try each task, say what came of it, and return the names of those whose runs would be wasted."""
    host = tasks_host(experiment.machine, experiment.load, experiment.file.parent)
    pool = CheckPool(choose_executor(host, events.say), experiment.load.concurrency)
    tasks = selected_tasks(experiment, only)
    check_files(experiment)
    commits = local_commits(experiment, tasks, {})
    inputs = experiment.cells[experiment.verdict.reference].inputs
    uses = Counter(_template_key(inputs[task.id]) for task in tasks)
    mined = TriedCommits(experiment.file.parent / FILE, "")
    built_in, prompts = _built_in(experiment), prompt_files(experiment)
    by_tests = experiment.verdict.criterion == "tests" and "tests" in built_in

    def examine(task: Task) -> tuple[TaskCheck, TaskFault | None]:
        check = TaskCheck(
            pool, task, inputs[task.id], experiment.contents, commits.get((task.repo, task.etalon))
        )
        criteria = [
            name for name, used in (("hidden_tests", task.judging.hidden), ("tests", by_tests)) if used
        ]
        check.steady = bool(task.judging.hidden) and mined.was_steady(task.id, check.fingerprint(repeats))
        cells = {cell.name: cell.inputs[task.id] for cell in experiment.cells.values()}
        told = {name: _told(own, experiment) for name, own in cells.items()}
        try:
            fault = check.fault(criteria, repeats, sorted(built_in.difference(criteria)))
        except BadAnswer as error:
            fault = TaskFault(Flaw.UNPREPARED, str(error))
        return check, fault or check.leak(any(own.history for own in cells.values())) or check.unnamed(told)

    bad: dict[Flaw, list[str]] = {}
    with pool:
        pool.need_sandbox()
        events.emit(Progress("tasks", len(tasks)))
        for task, (check, fault) in pool.each(examine, tasks):
            events.say(_bad_line(task, fault) if fault else _sound_line(task, check, prompts.get(task.id)))
            events.emit(Advanced())
            uses[key := _template_key(inputs[task.id])] -= 1
            if not uses[key]:
                pool.executor.discard(inputs[task.id], check.source.commit)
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
    unscored = "hidden_tests" not in experiment.metrics and any(task.judging.hidden for task in tasks)
    return set(map(_name, tasks)) if unscored else flawed


def selected_tasks(experiment: Experiment, only: Sequence[str]) -> list[Task]:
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
    return digest([inputs.repo, inputs.etalon, inputs.history, inputs.install, inputs.setup])


def _name(task: Task) -> str:
    return task.id or "[task]"


def _told(inputs: Inputs, experiment: Experiment) -> str:
    """Return all that a cell gives its agent to read: the prompt, the rules and the bricks."""
    return "\n".join(experiment.contents[key].decode(errors="replace") for key in inputs.digests())


def _bad_line(task: Task, fault: TaskFault) -> str:
    return f"!!  {task_name(task)}  {fault.flaw}\n{indent(fault.detail, '      ')}".rstrip()


def _sound_line(task: Task, check: TaskCheck, prompt: Path | None) -> str:
    facts, hidden = (
        ["fails untouched", *(["passes with the solution"] if task.solution else [])],
        task.judging.hidden,
    )
    if hidden and hidden.fail_to_pass:
        facts.append(counted(len(hidden.fail_to_pass) + len(hidden.pass_to_pass), "listed test"))
    elif hidden:
        unreported = "no test is reported yet" if hidden.report else "only the exit code is read"
        facts.append(counted(check.tests.count, "test") if check.reported else unreported)
        if left := check.tests.left_out:
            facts.append(f"{len(left)} left out as failing or flaky ({', '.join(left[:3])})")
    if prompt and (origin := PromptOrigin.of(prompt)) and origin.model and not origin.is_edited(prompt):
        facts.append("model-written prompt")
    return f"ok  {task_name(task)}  {', '.join(facts)}"
