"""From the run folders to the measures. It reads records and runs nothing."""

from collections import Counter, defaultdict

from trysquare.archive.folder import Archive
from trysquare.archive.records import MatrixState, Measures, Row, RunState, total
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.measuring.horizon import Horizon
from trysquare.scoring.answer import Kind, allowed_kinds, kind
from trysquare.scoring.fingerprints import Fingerprints
from trysquare.spec.model import Experiment, Run


def collect(experiment: Experiment, archive: Archive) -> Measures:
    """A score counts only if its validator is still as it was."""
    if archive.measures_only:
        return _published(experiment, archive.read_rows())
    horizon = Horizon(experiment, archive)
    horizon.check()
    declared = {run.id: run for run in experiment.runs() if horizon.may_need(run)}
    archived = list(archive.entries.values())
    entries = [e for e in archived if e.run.id in declared or (e.result and e.run.task in experiment.tasks)]
    fingerprints = Fingerprints(experiment)
    rows = [_row(experiment, fingerprints, entry) for entry in entries]
    rows += [_blank(run) for run in declared.values() if run.id not in archive.entries]
    rows.sort(key=lambda row: (row.repetition, row.cell, row.task or ""))
    _refuse_mixed_kinds(experiment, rows)
    paid = [entry for entry in entries if entry.result]
    judges = [validator.name for validator in experiment.validators if validator.judge]
    return Measures(
        rows=rows,
        complete=all(row.state == "valid" for row in rows),
        stale=sorted({entry.run.cell for entry in paid} - experiment.cells.keys()),
        stale_tasks=sorted({entry.run.task for entry in archived if entry.result} - experiment.tasks.keys()),
        failed_attempts=sorted((a for e in entries for a in e.failures), key=lambda a: (a.run.id, a.number)),
        conditions=dict(sorted((entry.run.id, entry.configuration.conditions) for entry in paid)),
        judge_usage=total(
            score.usage
            for e in sorted(paid, key=lambda e: e.run.id)
            for name in judges
            if (score := e.score(name))
        ),
        stops=horizon.record.stops,
        superseded=sum(entry.result is not None for entry in archive.superseded()),
        carried=sum(entry.result is not None and entry.result.carried_from is not None for entry in paid),
    )


def save(experiment: Experiment, archive: Archive, measures: Measures) -> None:
    runs = {
        row.id: RunState(row.cell, row.repetition, row.state, row.attempts, row.task) for row in measures.rows
    }
    archive.write_state(
        MatrixState(
            load=experiment.load,
            overrides=experiment.overrides,
            repetitions=experiment.repetitions,
            validators=[validator.name for validator in experiment.validators],
            complete=measures.complete,
            runs=runs,
        )
    )
    archive.write_rows(row for row in measures.rows if row.attempts)
    if experiment.hypothesis:
        archive.keep_hypothesis(experiment.hypothesis)


def recorded_rows(archive: Archive) -> list[Row]:
    """Each run's state and usage from the archive alone, which cannot tell whether a validator was edited."""
    state = archive.read_state()
    if archive.measures_only or not state:
        return archive.read_rows()
    rows = []
    for run_id, known in state.runs.items():
        row = Row(id=run_id, cell=known.cell, state=known.state)
        if entry := archive.entries.get(run_id):
            last = entry.result or entry.failures[-1]
            row.usage = last.usage
            if not entry.result:
                row.state = "missing" if last.ending == "interrupted" else "empty"
            elif known.state in ("missing", "empty"):
                # state.json is as old as the launch's start.
                scores = [entry.score(name) for name in state.validators]
                failed = any(score and score.error for score in scores)
                row.state = "validator_failed" if failed else "valid" if all(scores) else "unscored"
        rows.append(row)
    return rows


def _blank(run: Run) -> Row:
    return Row(
        id=run.id,
        cell=run.cell,
        task=run.task or None,
        repetition=run.repetition,
        state="missing",
        attempts=0,
    )


def _row(experiment: Experiment, fingerprints: Fingerprints, entry: RunFolder) -> Row:
    row, last = _blank(entry.run), entry.result or entry.failures[-1]
    row.usage, row.duration, row.ending, row.detail = last.usage, last.duration, last.ending, last.detail
    row.attempts, row.cause, row.started = entry.attempts, last.cause, last.started
    if not entry.result:
        row.state = "missing" if last.ending == "interrupted" else "empty"
        return row
    row.state, configuration = "valid", entry.configuration
    row.cli, row.cli_version = configuration.inputs.cli, configuration.conditions.version or None
    row.model = f"{configuration.inputs.provider}/{configuration.inputs.model}"
    row.model_answered = configuration.model_answered
    for validator in experiment.validators:
        score = fingerprints.current(validator, entry)
        if score and score.error:
            row.state, row.detail = "validator_failed", f"{validator.name}: {score.error}"
        elif score and all(metric in score.metrics for metric in validator.metrics):
            row.metrics |= {metric: score.metrics[metric] for metric in validator.metrics}
            row.timed_out += [m for m in validator.metrics if "timed out after" in score.reasons.get(m, "")]
            row.reasons |= {
                metric: score.reasons[metric] for metric in validator.metrics if metric in score.reasons
            }
        elif row.state == "valid":
            row.state = "unscored"
    return row


def _refuse_mixed_kinds(experiment: Experiment, rows: list[Row]) -> None:
    """A metric has one kind over the matrix: the commonest that can be counted."""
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


def _published(experiment: Experiment, rows: list[Row]) -> Measures:
    ids = Counter((row.cell, row.task, row.id) for row in rows if row.id)
    if repeated := [run_id for (_, _, run_id), count in ids.items() if count > 1]:
        raise Refusal(f"measures.json has the run {repeated[0]!r} more than once. Remove the copies.")
    _refuse_mixed_kinds(experiment, rows)
    have = Counter((row.cell, row.task or "") for row in rows)
    # Without looks.json, a cell that ends at a planned look is taken to have stopped there.
    short = {key for key in have if have[key] in experiment.looks}
    absent = (run for run in experiment.runs() if run.repetition >= have[run.cell, run.task])
    rows += [_blank(run) for run in absent if (run.cell, run.task) not in short]
    stale = sorted({cell for cell, _ in have} - experiment.cells.keys())
    return Measures(rows=rows, complete=all(row.state == "valid" for row in rows), stale=stale)
