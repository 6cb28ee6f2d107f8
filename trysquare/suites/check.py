"""`tasks check`: try every task of a scenario, with no agent."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from trysquare.errors import Refusal, suggestion
from trysquare.measuring import readiness
from trysquare.measuring.screen import Screen
from trysquare.measuring.wording import count, oversights
from trysquare.scoring.answer import BadAnswer
from trysquare.spec.model import Experiment, Inputs, Task, digest
from trysquare.suites.bench import Bench
from trysquare.suites.trial import Finding, Flaw, Trial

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


def check_tasks(experiment: Experiment, only: Sequence[str], repeats: int, screen: Screen) -> bool:
    """Prints a line for each task. True when none is bad."""
    tasks = _selected(experiment, only)
    readiness.check_files(experiment)
    commits = readiness.local_commits(experiment, tasks, {})
    inputs = experiment.cells[experiment.verdict.reference].inputs
    uses = Counter(_template_key(inputs[task.id]) for task in tasks)
    verdict, built_in = experiment.verdict, _built_in(experiment)
    needed = [name for name in dict.fromkeys([verdict.criterion, *verdict.validity]) if name in built_in]
    bench = Bench(experiment.machine, experiment.load, experiment.file.parent)

    def examine(task: Task) -> Finding | None:
        own, metric = inputs[task.id], "hidden_tests" if task.judging.hidden else "tests"
        with bench.site(key := _template_key(own), experiment.contents, uses[key]) as site:
            commit = site.source(task.repo, task.etalon, commits.get((task.repo, task.etalon))).commit
            trial = Trial(site, task, own, commit, repeats)
            history = any(cell.inputs[task.id].history for cell in experiment.cells.values())
            try:
                return trial.finding(metric, [name for name in needed if name != metric]) or trial.leak(
                    history
                )
            except BadAnswer as error:
                return Finding(Flaw.UNPREPARED, str(error))

    bad: dict[Flaw, list[str]] = {}
    with bench:
        bench.need_sandbox()
        screen.start_bar("tasks", len(tasks))
        for task, finding in bench.each(examine, tasks):
            screen.say(_line(task, finding))
            screen.advance()
            if finding:
                bad.setdefault(finding.flaw, []).append(_name(task))
        screen.stop_bar()
    flawed = {name for names in bad.values() for name in names}
    unsolved = sum(not task.solution and _name(task) not in flawed for task in tasks)
    screen.say(f"\n{len(tasks) - len(flawed) - unsolved} of {count(len(tasks), 'task')} sound.")
    for flaw, names in bad.items():
        screen.say(f"  {flaw}: {', '.join(names)}. Remove the task, or {_FIXES[flaw]}.")
    if unsolved:
        screen.say(
            f"! With no `solution`, nothing shows that {count(unsolved, 'task')} can be solved: "
            "tests that cannot run at all fail untouched too."
        )
    for line in oversights(experiment):
        screen.say(line)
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


def _line(task: Task, finding: Finding | None) -> str:
    if finding:
        return f"!!  {_name(task)}  {finding.flaw}\n{indent(finding.detail, '      ')}".rstrip()
    return f"ok  {_name(task)}  fails untouched{', passes with the solution' if task.solution else ''}"
