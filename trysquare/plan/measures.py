"""From the run folders to the measures. It reads records and runs nothing."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import pairwise

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures, Row, Score, State, total
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.plan.drift import Drift, drift
from trysquare.plan.early_stopping import EarlyStopping
from trysquare.plan.plan import Plan
from trysquare.plan.resting import rests_in
from trysquare.plan.scores import Scores
from trysquare.spec.model import Experiment, Run
from trysquare.validators.base import Kind, allowed_kinds, kind


def collect(experiment: Experiment, archive: Archive, *, every_task: bool = False) -> Measures:
    """Return a row for every run. A score counts only if its validator is still as it was.

    A task that was added since the last launch has no rows, unless `every_task` asks for them.
    """
    if archive.measures_only:
        return _published(experiment, archive.read_rows())
    stopping = EarlyStopping(experiment, archive)
    stopping.check()
    added = set() if every_task else _added_tasks(experiment, archive)
    declared = {run.id: run for run in experiment.runs() if stopping.may_need(run) and run.task not in added}
    archived = list(archive.runs.values())
    entries = [e for e in archived if e.run.id in declared or (e.result and e.run.task in experiment.tasks)]
    scores = Scores(experiment)
    rows = [_row(experiment, scores, entry) for entry in entries]
    rows += [_blank(run) for run in declared.values() if run.id not in archive.runs]
    rows.sort(key=lambda row: (row.repetition, row.cell, row.task or ""))
    _fail_mixed_kinds(experiment, rows)
    paid = [entry for entry in entries if entry.result]
    judges = [validator.name for validator in experiment.validators if validator.mode == "judge"]
    return Measures(
        rows=rows,
        complete=all(row.state == "valid" for row in rows),
        stale=sorted({entry.run.cell for entry in paid} - experiment.cells.keys()),
        stale_tasks=sorted({entry.run.task for entry in archived if entry.result} - experiment.tasks.keys()),
        added_tasks=[task for task in experiment.tasks if task in added],
        failed_attempts=sorted((a for e in entries for a in e.failures), key=lambda a: (a.run.id, a.number)),
        conditions=dict(sorted((entry.run.id, entry.configuration.conditions) for entry in paid)),
        judge_usage=total(
            score.usage
            for e in sorted(paid, key=lambda e: e.run.id)
            for name in judges
            if (score := e.score(name))
        ),
        stops=stopping.record.stops,
        superseded=sum(entry.result is not None for entry in archive.superseded()),
        carried=sum(entry.result is not None and entry.result.carried_from is not None for entry in paid),
    )


def _added_tasks(experiment: Experiment, archive: Archive) -> set[str]:
    """Return the tasks that no launch has had. One that a launch did not reach is still owed."""
    unlaunched = experiment.tasks.keys() - {entry.run.task for entry in archive.runs.values()}
    if not 0 < len(unlaunched) < len(experiment.tasks) or not (state := archive.read_state()):
        return set()
    return unlaunched - {run.task for run in state.runs.values()}


def run_state(entry: RunFolder, scores: list[Score | None]) -> State:
    """Return a launched run's state. `scores` has one for each validator, None where it has yet to answer."""
    if not entry.result:
        return "missing" if entry.failures[-1].ending == "interrupted" else "empty"
    if any(score and score.error for score in scores):
        return "validator_failed"
    return "valid" if all(score and not score.scratch for score in scores) else "unscored"


def foreseen_drift(plan: Plan, versions: dict[str, str]) -> dict[str, Drift]:
    """Return the cells that the pending runs would leave unfit to compare with the reference, and why."""
    experiment, now = plan.experiment, datetime.now(UTC)
    paid = [*plan.kept.values(), *(entry for entry, _ in plan.carried.values())] if plan.pending else []
    rows: dict[str, list[Row]] = defaultdict(list)
    for entry in paid:
        rows[entry.run.cell].append(_launched(entry))
    for run in plan.pending if paid else ():
        cli = experiment.inputs(run).cli
        rows[run.cell].append(
            replace(_blank(run), started=now, cli=cli, cli_version=versions.get(cli) or None)
        )
    reference = experiment.verdict.reference
    return {
        cell: why
        for cell in experiment.cells
        if cell != reference and (why := drift(rows[cell], rows[reference]))
    }


def recorded_rows(archive: Archive) -> list[Row]:
    """Return each run's state and usage from the archive alone, which cannot tell an edited validator."""
    if not (state := archive.read_state()):
        return archive.read_rows()
    rows = {
        run_id: Row(id=run_id, cell=known.cell, state=known.state) for run_id, known in state.runs.items()
    }
    for run_id in rows.keys() & archive.runs.keys():
        row, entry = rows[run_id], archive.runs[run_id]
        row.usage = (entry.result or entry.failures[-1]).usage
        # state.json is as old as the launch's start.
        if not entry.result or row.state in ("missing", "empty"):
            row.state = run_state(entry, [entry.score(name) for name in state.validators])
    return list(rows.values())


def _blank(run: Run) -> Row:
    return Row(
        id=run.id,
        cell=run.cell,
        task=run.task or None,
        repetition=run.repetition,
        state="missing",
        attempts=0,
    )


def _launched(entry: RunFolder) -> Row:
    """Return a run's row without its scores."""
    row, last = _blank(entry.run), entry.result or entry.failures[-1]
    row.usage, row.duration, row.ending, row.detail = last.usage, last.duration, last.ending, last.detail
    row.attempts, row.cause, row.started, row.refused = entry.attempts, last.cause, last.started, last.refused
    if entry.result:
        inputs, conditions = entry.configuration.inputs, entry.configuration.conditions
        row.cli, row.cli_version = inputs.cli, conditions.version or None
        row.model, row.model_answered = (
            f"{inputs.provider}/{inputs.model}",
            entry.configuration.model_answered,
        )
    return row


def _row(experiment: Experiment, scores: Scores, entry: RunFolder) -> Row:
    row, answers = _launched(entry), []
    if entry.result:
        for validator in experiment.validators:
            score = scores.current(validator, entry)
            if score and score.error:
                row.detail = f"{validator.name}: {score.error}"
            elif score and all(metric in score.metrics for metric in validator.metrics):
                row.metrics |= {metric: score.metrics[metric] for metric in validator.metrics}
                row.reasons |= {
                    name: score.reasons[name] for name in validator.metrics if name in score.reasons
                }
                row.timed_out += score.timed_out
            else:
                score = None
            answers.append(score)
    row.state = run_state(entry, answers)
    return row


def _fail_mixed_kinds(experiment: Experiment, rows: list[Row]) -> None:
    """Fail the runs whose value is not of the metric's kind, which is the commonest that can be counted."""
    seen: dict[str, Counter[Kind]] = defaultdict(Counter)
    for row in rows:
        for metric, value in row.metrics.items():
            if value is not None:
                seen[metric][kind(value)] += 1
    for metric, kinds in seen.items():
        allowed = allowed_kinds(experiment.verdict, metric)
        usual = max(allowed, key=lambda option: (kinds[option] > 0 and option != "neither", kinds[option]))
        for row in rows if kinds.keys() != {usual} else ():
            if (value := row.metrics.get(metric)) is not None and kind(value) != usual:
                wanted = usual if kinds[usual] else ", or ".join(allowed)
                row.state, row.detail = (
                    "validator_failed",
                    f"{metric!r} is {repr(value)[:80]}, and must be {wanted}",
                )
                del row.metrics[metric]


def _absent_before_a_look(experiment: Experiment, rows: list[Row]) -> list[Run]:
    """Return the runs that a published suite lacks, in the stages that each cell began. A task may rest."""
    made = {(row.cell, row.task, row.repetition) for row in rows}
    stages = {n: start for start, end in pairwise((0, *experiment.looks)) for n in range(start, end)}
    begun = {row.cell: stages.get(row.repetition, 0) for row in sorted(rows, key=lambda row: row.repetition)}
    return [
        run
        for run in experiment.runs()
        if (start := stages[run.repetition]) <= begun.get(run.cell, 0)
        and not ((run.cell, run.task, run.repetition) in made or rests_in(run.repetition, start))
    ]


def _published(experiment: Experiment, rows: list[Row]) -> Measures:
    ids = Counter((row.cell, row.task, row.id) for row in rows if row.id)
    if repeated := [run_id for (_, _, run_id), count in ids.items() if count > 1]:
        raise Refusal(f"measures.json has the run {repeated[0]!r} more than once. Remove the copies.")
    _fail_mixed_kinds(experiment, rows)
    have = Counter((row.cell, row.task or "") for row in rows)
    if experiment.is_suite and experiment.looks:
        rows += map(_blank, _absent_before_a_look(experiment, rows))
    else:
        # Without looks.json, a cell that ends at a planned look is taken to have stopped there.
        short = {key for key in have if have[key] in experiment.looks}
        absent = (run for run in experiment.runs() if run.repetition >= have[run.cell, run.task])
        rows += [_blank(run) for run in absent if (run.cell, run.task) not in short]
    stale = sorted({cell for cell, _ in have} - experiment.cells.keys())
    return Measures(rows=rows, complete=all(row.state == "valid" for row in rows), stale=stale)
