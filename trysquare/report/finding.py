"""Says what was found, in sentences that state the claims and nothing more."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trysquare.archive.records import Measures
from trysquare.report import numbers, scope, sections
from trysquare.report.analysis import COST_NAMES, Analysis, task_titles
from trysquare.report.cell_score import cell_score
from trysquare.report.text import listed, quoted
from trysquare.spec.model import Experiment
from trysquare.stats.boundaries import FEWEST_RUNS, FEWEST_TASKS
from trysquare.stats.claims import counts
from trysquare.stats.gaps import Gap
from trysquare.wording import counted

_SPELLED_OUT = 3
_COSTS = {
    "cost": ("Cheaper", "Costlier"),
    "in": ("Fewer tokens in", "More tokens in"),
    "out": ("Fewer tokens out", "More tokens out"),
    "duration": ("Faster", "Slower"),
    "turns": ("Fewer turns", "More turns"),
}
_LACKING = {
    "missing": "not run yet",
    "empty": "with no result",
    "validator_failed": "on which a validator failed",
    "unscored": "waiting for a score",
}


class Finding(NamedTuple):
    headline: str
    shown: Sequence[str] = ()
    uncertain: Sequence[str] = ()
    details: Sequence[str] = ()
    warnings: Sequence[str] = ()


def finding(analysis: Analysis) -> Finding:
    measures = analysis.measures
    added = not_run(analysis.experiment, measures)
    if not measures.complete:
        headline = "The matrix is incomplete, so no cell is compared yet."
        return Finding(headline, details=lacking(measures), warnings=added)
    warnings = [*added, *_drifts(analysis), *_timeouts(analysis), *scope.to_review(analysis)]
    if not analysis.others:
        return Finding("There is only one cell, so there is nothing to compare.", warnings=warnings)
    if analysis.sections:
        headline, *details = sections.finding(analysis)
        return Finding(headline, details=details, warnings=warnings)
    found = _on_criterion(analysis)
    shown = [*found.shown, *_margins(analysis, within=True), *_on_the_rest(analysis)]
    uncertain = [*found.uncertain, *_margins(analysis, within=False), *_leads(analysis)]
    (shown or uncertain).extend([*scope.reach(analysis), *scope.few_tasks_behind(analysis)])
    uncertain += scope.beyond_reach(analysis)
    return Finding(found.headline, shown, uncertain, warnings=warnings)


def not_run(experiment: Experiment, measures: Measures) -> list[str]:
    """Name the tasks that were added since the last launch, if any."""
    titles = task_titles(experiment)
    if not (tasks := [quoted(titles.get(task, task)) for task in measures.added_tasks]):
        return []
    return [f"Added since the last launch and not run, so in no figure: {listed(tasks, 20)}."]


def lacking(measures: Measures) -> list[str]:
    sentences = []
    for state, words in _LACKING.items():
        if cells := Counter(row.cell for row in measures.rows if row.state == state):
            sentences.append(f"{counted(cells.total(), 'run')} {words}: {per_cell(cells)}.")
    return sentences


def per_cell(counts: Counter[str]) -> str:
    return listed(f"{count} in {quoted(cell)}" for cell, count in counts.most_common() if count)


def evidence(analysis: Analysis, gap: Gap) -> str:
    """Give both sides' scores on the criterion, the gap and its interval."""
    sample = analysis.behind(gap.cell)
    first, *others = counts(sample, gap.cell, sample.metrics[analysis.verdict.criterion])
    sides = [first.cell, first.reference]
    if gap.kind != "rate":
        places = numbers.decimals(side.mean() for side in sides)
        scores = "a mean of " + " against ".join(numbers.fixed(side.mean(), places) for side in sides)
    else:
        scores = " against ".join(
            f"{numbers.number(100 * side.mean())}%" if gap.tasks else f"{side.sum():.0f}/{len(side)}"
            for side in sides
        )
    scores += f" over {counted(gap.tasks, 'task')}" if gap.tasks else ""
    bounded = math.isfinite(gap.high) and not gap.withheld
    text = f"{scores} ({numbers.gap_text(gap)}{f', 95% interval {numbers.interval_text(gap)}' * bounded})"
    if others and analysis.verdict.better:
        return f"{text}, with the runs that were left out counted against their cell"
    return f"{text}, on the runs that are kept" if others else text


def drift_sentence(analysis: Analysis, cells: list[str]) -> str:
    """Say why these cells, which drifted alike, are not compared, and how to mend that."""
    experiment = analysis.experiment
    words = [experiment.file.name] * (experiment.file.name != "scenario.toml")
    words += ["--repetitions", str(experiment.repetitions)] * ("repetitions" in experiment.overrides)
    words += [word for name in (analysis.verdict.reference, *cells) for word in ("--overwrite", name)]
    options = shlex.join(words)
    return (
        f"Nothing is claimed for {listed(map(quoted, cells), 4)}: {analysis.drift(cells[0])}, and providers "
        f"change. `trysquare run {options}` measures them side by side."
    )


def _on_criterion(analysis: Analysis) -> Finding:
    criterion, reference = analysis.verdict.criterion, quoted(analysis.verdict.reference)
    if not analysis.sample.criterion:
        why = "its values are missing, or not all booleans or all numbers"
        return Finding(f"No cell is compared on {criterion}: {why}.")
    if not (compared := analysis.on_criterion):
        why = "one side has no run that counts and was judged on it"
        return Finding(f"No cell is compared on {criterion}: {why}.")
    criterion += analysis.on_these_tasks
    claims = sorted((gap for gap in compared if gap.established), key=lambda gap: -abs(gap.gap))
    unsettled = [gap for gap in compared if not (gap.established or gap.withheld)]
    seen = [
        f"{quoted(gap.cell)} has {evidence(analysis, gap)}."
        for gap in unsettled
        if len(compared) <= _SPELLED_OUT
    ]
    if not claims:
        headline = f"No cell is shown to differ from {reference} on {criterion}."
        if len(analysis.others) == len(unsettled) == 1:
            headline = _two_scores(analysis, unsettled[0])
        return Finding(headline, uncertain=[*seen, *([_why_none(analysis)] if unsettled else [])])

    ways = Counter(map(analysis.standing, claims)).most_common()
    if len(claims) == 1:
        headline = f"{quoted(claims[0].cell)} is {ways[0][0]} than {reference} on {criterion}."
    else:
        (way, count), *opposite = ways
        headline = f"{count} of {len(analysis.others)} cells {'is' if count == 1 else 'are'} {way} "
        headline += f"than {reference} on {criterion}"
        headline += "".join(f", and {n} {'is' if n == 1 else 'are'} {other}" for other, n in opposite) + "."
    sentences = [
        f"{quoted(gap.cell)} is {analysis.standing(gap)}: {evidence(analysis, gap)}."
        for gap in claims[:_SPELLED_OUT]
    ]
    for way, _ in ways:
        if rest := [gap for gap in claims[_SPELLED_OUT:] if analysis.standing(gap) == way]:
            sentences.append(f"Also {way}: {_cells(rest)}.")
    if names := listed((quoted(gap.cell) for gap in unsettled), 4):
        seen.append(f"Inconclusive, which is not the same as equal: {names}.")
    return Finding(headline, sentences, seen)


def _two_scores(analysis: Analysis, gap: Gap) -> str:
    """Give both scores, for a pair whose gap is not claimed."""
    reference, margin = analysis.verdict.reference, margin_of(analysis)
    own, theirs = (cell_score(analysis, cell).text for cell in (gap.cell, reference))
    scores = (
        f"{quoted(gap.cell)} scored {own} on {analysis.verdict.criterion} and {quoted(reference)} {theirs}"
    )
    if margin and analysis.worst_loss(gap) < margin:
        return (
            f"{scores}: it is no more than {numbers.amount(margin, gap.kind)} worse{analysis.on_these_tasks}."
        )
    return f"{scores}, {'but that gap is not yet certain' if gap.gap else 'so no difference is shown'}."


def margin_of(analysis: Analysis) -> float | None:
    """Return the margin, if the gate could apply it."""
    margin, criterion = analysis.verdict.margin, analysis.sample.criterion
    usable = margin and analysis.verdict.better and criterion and (criterion.kind != "rate" or margin < 1)
    return margin if usable else None


def _margins(analysis: Analysis, within: bool) -> Iterator[str]:
    """Say which cells are within the margin, or which are not shown to be, as the gate would."""
    if not (margin := margin_of(analysis)):
        return
    gaps = [
        g for g in analysis.on_criterion if not g.withheld and (analysis.worst_loss(g) < margin) == within
    ]
    if gaps:
        amount, cells = (
            numbers.amount(margin, gaps[0].kind),
            listed((quoted(g.cell) for g in gaps), len(gaps)),
        )
        yield f"{'Within' if within else 'Not shown to be within'} the margin of {amount}: {cells}."


def _why_none(analysis: Analysis) -> str:
    sample = analysis.sample
    if analysis.few_tasks:
        return (
            f"Too few tasks were run to claim anything: it takes at least {FEWEST_TASKS}, and the suite has "
            f"{len(sample.tasks)}."
        ) + " Each task's own gaps are given instead." * bool(analysis.task_gaps)
    if not sample.tasks and max(map(sample.kept.size, sample.cells)) < FEWEST_RUNS:
        return f"Too few runs were made to claim anything: it takes at least {FEWEST_RUNS} a side."
    if margin := margin_of(analysis):
        amount = numbers.amount(margin, analysis.on_criterion[0].kind)
        return f"A cell need not be better to pass: its interval must rule out a loss of {amount}."
    return (
        "The interval still includes zero, so chance alone could give this result. That does not show that "
        "they are equal: the interval says how large the gap could be."
    )


def _drifts(analysis: Analysis) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for cell in filter(analysis.drift, analysis.compared):
        alike.setdefault(str(analysis.drift(cell)), []).append(cell)
    return (drift_sentence(analysis, cells) for cells in alike.values())


def _timeouts(analysis: Analysis) -> Iterator[str]:
    late = [row for row in analysis.measures.rows if row.timed_out]
    if metrics := dict.fromkeys(metric for row in late for metric in row.timed_out):
        yield (
            f"The test command timed out in {counted(len(late), 'run')} "
            f"({per_cell(Counter(row.cell for row in late))}), so a gap on {listed(metrics)} may come of "
            "slow or hanging tests."
        )


def _on_the_rest(analysis: Analysis) -> Iterator[str]:
    also = (measure.name for measure in analysis.sample.outcomes if measure != analysis.sample.criterion)
    for name, words in ({name: (f"Lower on {name}", f"Higher on {name}") for name in also} | _COSTS).items():
        for way, opening in zip(("lower", "higher"), words, strict=True):
            if found := [gap for gap in analysis.claims if (gap.measure, gap.direction) == (name, way)]:
                yield f"{opening}: {_cells(found)}."


def _leads(analysis: Analysis) -> Iterator[str]:
    leads = [gap for gap in analysis.means if analysis.standing(gap) == "lead"]
    leads.sort(key=lambda gap: (gap not in analysis.on_criterion, gap.p))
    if names := [
        f"{quoted(g.cell)} on {COST_NAMES.get(g.measure, g.measure)} ({numbers.gap_text(g)})" for g in leads
    ]:
        yield f"These gaps may be chance, and it would take new runs to tell: {listed(names, 4)}."


def _cells(gaps: list[Gap]) -> str:
    """Name every one of these cells with its gap, the largest first."""
    ordered = sorted(gaps, key=lambda gap: -abs(gap.gap - gap.null))
    return listed((f"{quoted(gap.cell)} ({numbers.gap_text(gap)})" for gap in ordered), len(gaps))
