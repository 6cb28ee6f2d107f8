"""Words whatever weakens the finding, so that it can stand right beside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from trysquare.archive.records import total
from trysquare.report import numbers, sections, stops
from trysquare.report.analysis import COST_NAMES, Analysis
from trysquare.report.finding import per_cell
from trysquare.report.tables import labels
from trysquare.report.text import listed, quoted
from trysquare.stats.gaps import shares_differ
from trysquare.wording import counted

_CAUSES = {
    "overflow": "overflowed the model's context",
    "refusal": "ended with the model's refusal",
    "memory": "hit the memory limit",
}


def caveats(analysis: Analysis) -> list[str]:
    parts = (
        sections.caveats,
        stops.caveats,
        _no_spread,
        _populations,
        _unreported,
        _stars,
        _endings,
        _refusals,
        _archive,
    )
    return [line for part in parts for line in part(analysis)]


def _no_spread(analysis: Analysis) -> Iterator[str]:
    """Point out a criterion that never varies, as when tests cannot start or pass untouched."""
    name = analysis.verdict.criterion
    valid = (row for row in analysis.measures.rows if row.state == "valid")
    rows = [row for row in valid if isinstance(row.metrics.get(name), bool)]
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
    for cell in analysis.compared:
        if shares_differ(analysis.behind(cell), [(verdict.reference, cell)]):
            withheld[analysis.share(cell, verdict.reference)][analysis.share(cell, cell)] = None
    for against, shares in withheld.items():
        yield (
            f"{validity} keeps {listed(shares, len(shares))}, against {against}. "
            "Those gaps compare different populations, so nothing is claimed of them."
        )
    others = (*analysis.factors, *analysis.task_gaps)
    if values := dict.fromkeys(": ".join(labels(analysis, gap)) for gap in others if gap.withheld):
        yield f"The two sides are not comparable for {listed(map(quoted, values))}, so none stands out."
    twice = "A claim must hold both without them and with them counted against their cell."
    dropped = Counter({cell: sample.valid.size(cell) - sample.kept.size(cell) for cell in sample.cells})
    if count := dropped.total():
        yield f"{validity} leaves {counted(count, 'run')} out: {per_cell(dropped)}. {twice}"
    for measure in sample.outcomes:
        sizes = {cell: len(sample.kept.values(cell, measure)) for cell in sample.cells}
        unjudged = Counter({cell: sample.kept.size(cell) - size for cell, size in sizes.items()})
        if count := unjudged.total():
            runs = f"{counted(count, 'run')}: {per_cell(unjudged)}"
            yield f"{measure.name} could not be judged on {runs}. {twice}"
    for metric in verdict.also:
        if metric not in sample.metrics and analysis.measures.complete:
            yield f"{metric} is not compared: its values are missing, or not all booleans or all numbers."
    partial = [gap for gap in analysis.on_criterion if gap.tasks and gap.tasks < len(sample.tasks)]
    if partial:
        where = listed(f"{gap.tasks} for {quoted(gap.cell)}" for gap in partial)
        yield f"Of {len(sample.tasks)} tasks, only those with a value on both sides are compared: {where}."


def _unreported(analysis: Analysis) -> Iterator[str]:
    sample, lacking = analysis.sample, defaultdict(list)
    for measure in sample.costs:
        if cells := Counter(sample.valid.runs["cell"][np.isnan(sample.paid(measure))]):
            runs = f"{counted(cells.total(), 'run')} ({per_cell(cells)})"
            lacking[runs].append("price" if measure.name == "cost" else COST_NAMES[measure.name])
    for runs, names in lacking.items():
        about = "money" if names == ["price"] else "that"
        yield f"There is no {' or '.join(names)} for {runs}, so nothing is claimed about {about} there."


def _stars(analysis: Analysis) -> Iterator[str]:
    opposed = [
        f"{quoted(gap.cell)} on {COST_NAMES.get(gap.measure, gap.measure)} (mean {numbers.gap_text(gap)})"
        for gap in reversed(analysis.means)
        if gap.gap != gap.null and analysis.stars.get((gap.cell, gap.measure), gap.direction) != gap.direction
    ]
    if opposed:
        yield f"The typical run points the other way than the mean: {listed(opposed, 4)}."
    cells = analysis.experiment.cells
    if reference := cells.get(analysis.verdict.reference):
        twins = [name for name, cell in cells.items() if cell.inputs == reference.inputs and cell.inputs]
        for cell, measure in analysis.stars:
            if cell in twins:
                yield (
                    f"The control {quoted(cell)} has the reference's own set-up, yet stands out on "
                    f"{measure}: chance or drift can make a gap of that size here."
                )


def _endings(analysis: Analysis) -> Iterator[str]:
    measures = analysis.measures
    valid = [row for row in measures.rows if row.state == "valid"]
    for cause, words in _CAUSES.items():
        if cut := Counter(row.cell for row in valid if row.cause == cause):
            yield f"{counted(cut.total(), 'run')} {words}, and what was left is scored: {per_cell(cut)}."
    for ending, words in (("timeout", "the timeout"), ("limit", "a limit")):
        if cut := Counter(row.cell for row in valid if row.ending == ending and row.cause not in _CAUSES):
            yield f"{counted(cut.total(), 'run')} cut short by {words} and scored as left: {per_cell(cut)}."
    if failed := Counter(attempt.run.cell for attempt in measures.failed_attempts):
        spend = numbers.spend(total(attempt.usage for attempt in measures.failed_attempts))
        yield (
            f"{counted(failed.total(), 'attempt')} gave no result ({per_cell(failed)}). "
            f"Their spend is in their cell's total and mean, but in no median: {spend}."
        )
    elif again := Counter(row.cell for row in measures.rows if row.attempts > 1):
        yield f"{counted(again.total(), 'run')} took more than one attempt: {per_cell(again)}."
    if retried := Counter(row.cell for row in measures.rows if row.usage and row.usage.retries):
        yield (
            f"The agent retried calls to its provider in {counted(retried.total(), 'run')}, which inflates "
            f"their duration: {per_cell(retried)}."
        )


def _refusals(analysis: Analysis) -> Iterator[str]:
    by_host: dict[str, Counter[str]] = defaultdict(Counter)
    for row in analysis.measures.rows:
        for host in row.refused:
            by_host[host][row.cell] += 1
    commonest = sorted(by_host, key=lambda host: (-by_host[host].total(), host))
    for host in commonest[:5]:
        runs = by_host[host]
        yield f"The agent was refused {quoted(host)} in {counted(runs.total(), 'run')}: {per_cell(runs)}."
    if commonest[5:]:
        yield f"It was refused {counted(len(commonest) - 5, 'other host')} too, which measures.json names."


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
            "whether to go on, noise earns a claim more often than stated."
        )
