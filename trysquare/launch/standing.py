"""Says whether a run passed and how far each cell is, as events. It reads the archive, and runs nothing."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

from trysquare.launch.events import NOT_SCORED, Planned, RunScored, Spend, Tally
from trysquare.launch.launch import Launch
from trysquare.spec.model import Run
from trysquare.wording import label


def scored(launch: Launch, run: Run) -> RunScored:
    """Return how a measured run did. It fails by its criterion, by `validity` or by its hidden tests."""
    verdict, entry = launch.experiment.verdict, launch.folder(run)
    metrics: dict[str, Any] = {}
    reasons: dict[str, str] = {}
    for validator in launch.experiment.validators:
        if launch.scores.is_answered(validator, entry) and (score := entry.score(validator.name)):
            metrics |= {name: score.metrics.get(name) for name in validator.metrics}
            reasons |= score.reasons
        elif validator.mode != "form":
            return RunScored(run, None, NOT_SCORED)
    value = metrics.get(verdict.criterion)
    is_number = not (value is None or isinstance(value, bool))
    # A number cannot pass or fail, so the tests say it.
    tests = [name for name in ("hidden_tests", *["tests"] * is_number) if isinstance(metrics.get(name), bool)]
    wanted = dict.fromkeys([*verdict.validity, *tests], True)
    if not is_number:
        wanted = {verdict.criterion: True} | wanted | {verdict.criterion: verdict.better != "lower"}
    said = [f"{verdict.criterion} is {value:.6g}"] if isinstance(value, int | float) and is_number else []
    if failed := [name for name, good in wanted.items() if metrics.get(name) is (not good)]:
        said += [f"{name} is {str(metrics[name]).lower()}" for name in failed]
        why = next(filter(None, map(reasons.get, failed)), "").partition("\n")[0]
        return RunScored(run, False, ": ".join(filter(None, [", ".join(said), why[:200]])))
    unjudged = [f"{name} is unjudged" for name in wanted if not isinstance(metrics.get(name), bool)]
    return RunScored(run, True if wanted and not unjudged else None, ", ".join([*said, *unjudged]))


def planned(launch: Launch, selected: Collection[Run]) -> tuple[Planned, set[Run]]:
    """Return where the matrix stands, and the runs whose scores that counts. `selected` may be launched."""
    experiment, stopping = launch.experiment, launch.plan.early_stopping
    cells, judges, counted, seconds = {name: Tally() for name in experiment.cells}, Spend(), set(), []
    for run in launch.plan.runs:
        tally, entry = cells[run.cell], launch.archive.runs.get(run.id)
        tally.runs += bool(entry and entry.result) or stopping.may_need(run)
        for attempt in entry.failures if entry else ():
            tally.spend.add(attempt.usage)
        if not (entry and entry.result):
            continue
        tally.measured += 1
        tally.spend.add(entry.result.usage)
        seconds.append(entry.result.duration)
        for score in (entry.score(validator.name) for validator in experiment.validators if validator.judge):
            judges.add(score.usage if score else None)
        if (outcome := scored(launch, run)).detail != NOT_SCORED:
            counted.add(run)
            tally.passed += outcome.passed is True
            tally.failed += outcome.passed is False
    due = [run for run in launch.plan.pending if run in selected and stopping.may_need(run)]
    due = [run for run in due if not launch.folder(run).result]
    event = Planned(
        cells=cells,
        judges=judges,
        to_measure=len(due),
        may_stop_early=bool(launch.budgets) or not all(map(stopping.allows, due)),
        concurrency=experiment.load.concurrency,
        usual_seconds=fmean(seconds) if seconds else None,
        label_width=max((len(label(run)) for run in launch.plan.pending), default=0),
    )
    return event, counted
