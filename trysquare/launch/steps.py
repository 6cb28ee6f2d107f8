"""What each step of the graph does, in their order. A step that returns False has failed."""

from msgspec.structs import replace

from trysquare import report
from trysquare.archive.files import file_digest
from trysquare.archive.records import MENDED_BY_WAITING, Score, Stop
from trysquare.errors import Refusal
from trysquare.execution.executor import AttemptResult, AttemptSpec
from trysquare.execution.requirements import Requirements
from trysquare.launch.conditions import EveryCellOverflows, FailureStreak, PaidCall
from trysquare.launch.events import CellStopped, RunEnded, ValidatorFailed
from trysquare.launch.launch import Launch
from trysquare.plan.cell_differences import CellDifferences
from trysquare.plan.preconditions import check_repository
from trysquare.plan.scores import check_name_is_free
from trysquare.spec.model import Judging, Run, Validator
from trysquare.validators.base import BadAnswer, ScoringInput
from trysquare.validators.judge import judge_inputs, question
from trysquare.workspace.files import remove
from trysquare.workspace.repository import Repository


def preflight(launch: Launch) -> None:
    """Refuse what the machine cannot do, and only then make the archive ready for the plan."""
    plan, archive, experiment = launch.plan, launch.archive, launch.experiment
    cells = {run.cell for run in plan.pending}
    if (cells or plan.judgements) and (
        missing := launch.executor.missing(Requirements.of(experiment, cells))
    ):
        raise Refusal("\n".join(missing))
    if not launch.locked:
        launch.lock()
        if archive.runs:
            raise Refusal(f"Another trysquare has just written to {archive.folder}. Run again to resume.")
    # A source that cannot be fetched should be met while the old runs still stand.
    for task in {run.task for run in plan.wanted} if plan.overwritten else ():
        fetch(launch, task)
    # The cells can be compared on the etalon of a URL only once that is cloned.
    if unseen := {run.task for run in plan.pending if run.task not in plan.differences.seen}:
        for task in unseen:
            fetch(launch, task)
        cloned = {(t.repo, t.etalon): launch.commits[t.id] for t in map(experiment.tasks.__getitem__, unseen)}
        CellDifferences(experiment, plan.commits | cloned).check(cells)
    archive.write_looks(plan.early_stopping.record if plan.early_stopping.record.looks else None)
    if plan.overwritten or not archive.runs:
        remove(launch.executor.scratch / "templates")
    if plan.overwritten:
        archive.supersede(plan.overwritten)
        archive.overwriting.touch()
    for other, origin in plan.carried.values():
        if failed := archive.runs.get(other.run.id):
            archive.supersede([failed])
        archive.keep_inputs(other.configuration.inputs, experiment.contents)
        (entry := launch.folder(other.run)).copy_of(other, origin)
        archive.runs[entry.run.id] = entry
    if plan.wanted or plan.judgements:
        report.load_meanwhile()
        _set_conditions(launch)
        launch.events.record_in(archive.events_file)
        launch.save_measures(
            every_task=bool(plan.wanted)
        )  # `status` then knows the whole matrix from the start.


def _set_conditions(launch: Launch) -> None:
    plan, tasks = launch.plan, launch.experiment.tasks
    failures = [attempt for run in plan.pending for attempt in launch.folder(run).failures[-1:]]
    archived = [entry.result for entry in plan.kept.values() if entry.result and entry.run.task in tasks]
    launch.scheduler.backoff.one_at_a_time = any(attempt.cause in MENDED_BY_WAITING for attempt in failures)
    launch.scheduler.conditions = [
        FailureStreak(len(launch.experiment.cells), [a.run for a in failures if a.ending != "interrupted"]),
        EveryCellOverflows({run.cell for run in plan.pending}, archived),
        *launch.budgets,
    ]


def fetch(launch: Launch, task_id: str) -> None:
    """Fetch all that a task's runs need from elsewhere, so that none fails for want of it."""
    experiment, task = launch.experiment, launch.experiment.tasks[task_id]
    for cell in experiment.cells.values():
        source = launch.executor.fetch(
            cell.inputs[task_id], launch.plan.commits.get((task.repo, task.etalon))
        )
    check_repository(experiment, Repository(source.folder, task.repo, ours=True), {task_id: source.commit})
    launch.commits[task_id] = source.commit


def is_due(launch: Launch, run: Run) -> bool:
    """Return whether the run has yet to be paid for, and the planned looks let it start."""
    return not launch.folder(run).result and launch.plan.early_stopping.allows(run)


def measure(launch: Launch, run: Run) -> bool:
    """Pay for a run. This checks again that it is due, since doit can be told to run every step."""
    experiment, entry = launch.experiment, launch.folder(run)
    if not is_due(launch, run):
        return bool(entry.result) or not launch.plan.early_stopping.may_need(run)
    inputs = experiment.inputs(run)
    contents = experiment.contents.only(inputs.digests())
    spec = AttemptSpec(inputs, contents, launch.commits[run.task], experiment.prompt_feedback)
    # A budget must learn a run's whole price before it admits more, so its judges follow it at once.
    judges = [validator for validator in experiment.validators if validator.judge and launch.budgets]

    def pay() -> AttemptResult:
        result = launch.journal.pay_agent(entry, spec)
        for validator in judges if entry.result else ():
            launch.scheduler.expect(PaidCall(run, validator.name))
        return result

    if last := launch.scheduler.run(PaidCall(run), pay, experiment.load.attempts):
        launch.events.emit(RunEnded(run, last.ending, last.detail, last.usage, last.duration, entry.attempts))
    for validator in judges:
        judge(launch, run, validator)
    return bool(entry.result)


def score(launch: Launch, run: Run, validator: Validator) -> bool:
    """Run one free validator on an archived run. A first scoring and a rescoring are the same thing."""
    if not (entry := launch.folder(run)).result:
        return True  # A planned look has made this run needless.
    check_name_is_free(validator, entry)
    if validator.problem:
        raise Refusal(validator.problem)
    record, output = Score(mode=validator.mode, fingerprint=launch.scores.fingerprint(validator, entry)), ""
    try:
        scoring = scoring_input(launch, run, launch.experiment.tasks[run.task].judging)
        if validator.mode == "checks" and "hidden_tests" in validator.metrics:
            # A run that has its answer is here only because the user asked for a rescoring.
            scoring = launch.known_tests.given_to(scoring, anew=launch.scores.is_answered(validator, entry))
        answer = launch.scorer.score(validator, scoring)
        record.metrics, record.reasons, record.timed_out = answer.metrics, answer.reasons, answer.timed_out
        record.cut_at = launch.experiment.load.timeout if answer.timed_out else None
    except BadAnswer as bad:
        record.error, output = str(bad), bad.output
        launch.events.emit(ValidatorFailed(run, validator.name, record.error))
    entry.save_score(validator.name, record, output=output)
    return not record.error


def scoring_input(launch: Launch, run: Run, judging: Judging) -> ScoringInput:
    """Gather what it takes to rebuild an archived run, or raise BadAnswer if the archive is damaged."""
    entry, contents = launch.folder(run), launch.experiment.contents
    assert entry.result
    try:
        if not entry.patch.exists() or file_digest(entry.patch) != entry.result.patch:
            raise Refusal(f"{entry.patch} is missing or was edited. Restore it from a copy.")
        inputs, conditions = entry.configuration.inputs, entry.configuration.conditions
        launch.archive.recall_inputs(inputs, contents)
    except Refusal as damage:
        raise BadAnswer(launch.executor.redact(str(damage))) from None
    task = replace(launch.experiment.tasks[run.task], judging=judging)
    needed, changes = contents.only([*inputs.digests(), *task.answers]), entry.result.changes
    # The image is the very one that the run had, wherever its name points now.
    inputs = replace(inputs, image=conditions.image)
    return ScoringInput(
        run, inputs, conditions.commit, judging, needed, changes, entry.folder, solution=task.solution
    )


def judge(launch: Launch, run: Run, validator: Validator) -> bool:
    """Pay for a judge's answer on a run. This too checks again that it is due."""
    entry, call, contents = launch.folder(run), PaidCall(run, validator.name), launch.experiment.contents
    if not launch.scores.needs_judgement(validator, entry):
        return True

    def pay() -> AttemptResult:
        assert validator.judge
        launch.archive.recall_inputs(inputs := entry.configuration.inputs, contents)
        own = contents.only(judge_inputs(validator.judge, "").digests())
        asked = own.add(question(validator, contents, inputs.prompt, entry.patch, entry.response))
        spec = AttemptSpec(judge_inputs(validator.judge, asked, inputs), own, answer=validator.metrics)
        return launch.journal.pay_judge(entry, validator, spec)

    result = launch.scheduler.run(call, pay)
    if result and not result.is_scored and result.ending != "interrupted":
        launch.events.emit(ValidatorFailed(run, validator.name, result.detail))
    return launch.scores.is_answered(validator, entry)


def look(launch: Launch, repetitions: int) -> None:
    """Decide which of the cells that have reached this look go on."""
    experiment, stopping = launch.experiment, launch.plan.early_stopping
    if not (due := stopping.due(repetitions)):
        return
    from trysquare.stats.looks import take  # It loads numpy.

    taken = {
        cell: found for cell in due if (found := take(experiment, launch.measures.rows, cell, repetitions))
    }
    stops = [Stop(cell, repetitions, found.why) for cell, found in taken.items() if found.why]
    stopping.note(repetitions, {cell: found.quiet for cell, found in taken.items()}, stops)
    launch.archive.write_looks(stopping.record)
    for stop in stops:
        launch.events.emit(CellStopped(stop))


def collect(launch: Launch) -> None:
    launch.executor.wind_down()
    if not launch.archive.measures_only:
        launch.lock_existing()
        launch.save_measures()


def render(launch: Launch, reference: str | None, pages: bool) -> None:
    """Write the report. `reference` asks for a second one against that cell, and `pages` for run pages."""
    report.renew(launch.experiment, launch.measures, launch.archive, reference=reference, pages=pages)
