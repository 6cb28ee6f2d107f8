"""Whatever weakens the finding, to stand right beside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from trysquare.archive.records import total
from trysquare.report import numbers, stops
from trysquare.report.analysis import Analysis
from trysquare.report.finding import per_cell
from trysquare.report.text import counted, listed, quoted
from trysquare.stats.boundaries import LEVEL
from trysquare.stats.gaps import Gap


def caveats(analysis: Analysis) -> list[str]:
    return [
        line
        for part in (stops.caveats, _no_spread, _populations, _stars, _endings, _archive)
        for line in part(analysis)
    ]


def _no_spread(analysis: Analysis) -> Iterator[str]:
    """A test runner that cannot start looks like this, and so do tests that pass untouched."""
    name = analysis.verdict.criterion
    rows = [
        row
        for row in analysis.measures.rows
        if row.state == "valid" and isinstance(row.metrics.get(name), bool)
    ]
    if analysis.measures.complete and len(values := {row.metrics[name] for row in rows}) == 1:
        reasons = Counter(
            str(row.reasons[name]).strip().rpartition("\n")[2] for row in rows if name in row.reasons
        )
        why = f" Commonest reason: {quoted(reasons.most_common(1)[0][0][:200])}." if reasons else ""
        yield f"{name} is {str(values.pop()).lower()} in every run, so it cannot tell the cells apart.{why}"


def _populations(analysis: Analysis) -> Iterator[str]:
    sample, verdict = analysis.sample, analysis.verdict

    validity = f"The validity filter ({', '.join(verdict.validity)})"
    withheld: dict[str, dict[str, None]] = defaultdict(dict)  # By the reference's share at the pair's look.
    for gap in (gap for gap in analysis.gaps if gap.withheld):
        withheld[analysis.share(gap, verdict.reference)][analysis.share(gap, gap.cell)] = None
    for against, shares in withheld.items():
        yield (
            f"{validity} keeps {listed(shares, len(shares))}, against {against}. "
            "Those gaps compare different populations, so they get no star."
        )
    if values := dict.fromkeys(f"{g.axis or g.task}: {g.cell}" for g in _side_gaps(analysis) if g.withheld):
        yield f"{validity} leaves different populations for {listed(map(quoted, values))}: no star there."
    dropped = Counter({cell: sample.valid.size(cell) - sample.kept.size(cell) for cell in sample.cells})
    if count := dropped.total():
        yield f"{validity} leaves {counted(count, 'run')} out of costs and gaps: {per_cell(dropped)}."
    for measure in sample.outcomes:
        sizes = {cell: len(sample.kept.values(cell, measure)) for cell in sample.cells}
        unjudged = Counter({cell: sample.kept.size(cell) - size for cell, size in sizes.items()})
        if count := unjudged.total():
            yield f"{measure.name} could not be judged on {counted(count, 'run')}: {per_cell(unjudged)}."
    for metric in verdict.also:
        if metric not in sample.metrics and analysis.measures.complete:
            yield f"{metric} is not compared: its values are missing, or not all booleans or all numbers."
    criterion = sample.criterion and sample.criterion.name
    partial = [g for g in analysis.gaps if g.measure == criterion and g.tasks and g.tasks < len(sample.tasks)]
    if partial:
        where = listed(f"{gap.tasks} for {quoted(gap.cell)}" for gap in partial)
        yield f"Of {len(sample.tasks)} tasks, only those with a value on both sides are compared: {where}."


def _side_gaps(analysis: Analysis) -> list[Gap]:
    return [*analysis.factors, *analysis.task_gaps]


def _stars(analysis: Analysis) -> Iterator[str]:
    stars = [gap for gap in analysis.gaps if gap.established]
    criterion = analysis.sample.criterion and analysis.sample.criterion.name
    if weak := [quoted(gap.cell) for gap in stars if gap.measure == criterion and gap.p > LEVEL]:
        yield (
            f"Allowing for all {len(analysis.gaps)} gaps in the table, p on {criterion} is above {LEVEL} for "
            f"{listed(weak, 4)}: confirm with more {'tasks' if analysis.sample.tasks else 'repetitions'}."
        )
    cells = analysis.experiment.cells
    if reference := cells.get(analysis.verdict.reference):
        twins = [name for name, cell in cells.items() if cell.inputs == reference.inputs and cell.inputs]
        for gap in stars:
            if gap.cell in twins:
                yield (
                    f"The control {quoted(gap.cell)} has the reference's own set-up, yet has a star on "
                    f"{gap.measure}: chance or drift can make a gap of that size here."
                )


def _endings(analysis: Analysis) -> Iterator[str]:
    measures = analysis.measures
    for ending, words in (("timeout", "the timeout"), ("limit", "a limit")):
        if cut := Counter(row.cell for row in measures.rows if row.ending == ending and row.state == "valid"):
            yield f"{counted(cut.total(), 'run')} cut short by {words} and scored as left: {per_cell(cut)}."
    if failed := Counter(attempt.run.cell for attempt in measures.failed_attempts):
        spend = numbers.spend(total(attempt.usage for attempt in measures.failed_attempts))
        yield (
            f"{counted(failed.total(), 'attempt')} gave no result ({per_cell(failed)}). "
            f"Their spend is in no median: {spend}."
        )
    elif again := Counter(row.cell for row in measures.rows if row.attempts > 1):
        yield f"{counted(again.total(), 'run')} took more than one attempt: {per_cell(again)}."
    if retried := Counter(row.cell for row in measures.rows if row.usage and row.usage.retries):
        yield (
            f"The agent retried calls to its provider in {counted(retried.total(), 'run')}, which inflates "
            f"their duration: {per_cell(retried)}."
        )


def _archive(analysis: Analysis) -> Iterator[str]:
    measures = analysis.measures
    conditions = Counter(measures.conditions.values())
    if bare := sum(count for used, count in conditions.items() if used.isolation == "none"):
        which = "" if bare == conditions.total() else f" for {bare} of {conditions.total()} runs"
        yield f"There was no sandbox{which}: the agent could reach other runs and the validators."
    versions: dict[str, Counter[str]] = defaultdict(Counter)
    for used, count in conditions.items():
        versions[used.agent][used.version] += count
    for agent, counts in versions.items():
        if len(counts) > 1:
            seen = listed(f"{version or 'unknown'} ({counted(n, 'run')})" for version, n in counts.items())
            yield f"The version of {agent} changed within the matrix: {seen}."
    for field in ("concurrency", "timeout"):
        if len(values := sorted({getattr(used, field) for used in conditions})) > 1:
            yield f"The runs did not all have the same {field}: {listed(map(numbers.number, values))}."
    if cells := listed(map(quoted, analysis.changed), 12):
        yield f"CHANGED since it was measured: {cells}. The figures are those of the earlier set-up."
    if cells := listed(map(quoted, measures.stale), 12):
        yield f"STALE cells, which the scenario no longer declares, are still in the tables: {cells}."
    if tasks := listed(measures.stale_tasks, 12):
        yield f"STALE tasks were measured, then dropped from the scenario, and are in no table: {tasks}."
    if measures.superseded:
        yield f"--overwrite set aside {counted(measures.superseded, 'earlier run')}, kept in superseded/."
    if measures.carried:
        yield (
            f"{counted(measures.carried, 'run')} carried from a smaller matrix. If its result decided "
            "whether to go on, noise earns a star more often than stated."
        )
