"""Says what was found, in sentences that state the claims and nothing more."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from trysquare.archive.records import Measures
from trysquare.report import numbers, scope, sections
from trysquare.report.analysis import COST_NAMES, Analysis
from trysquare.report.text import listed, quoted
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


def finding(analysis: Analysis) -> list[str]:
    """Return the headline, and then the other sentences."""
    if not analysis.measures.complete:
        return ["The matrix is incomplete, so no cell is compared yet.", *lacking(analysis.measures)]
    parts: tuple[Callable[[Analysis], Iterable[str]], ...]
    if not analysis.others:
        parts = (lambda _: ["There is only one cell, so there is nothing to compare."],)
    elif analysis.sections:
        parts = (sections.finding, _timeouts)
    else:
        parts = (_on_criterion, _drifts, _timeouts, _on_the_rest, scope.reach, scope.few_tasks_behind, _leads)
    return [sentence for part in (*parts, scope.to_review) for sentence in part(analysis)]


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
    options = " ".join(f"--overwrite {shlex.quote(name)}" for name in (analysis.verdict.reference, *cells))
    return (
        f"Nothing is claimed for {listed(map(quoted, cells), 4)}: {analysis.drift(cells[0])}, and providers "
        f"change. `trysquare run {options}` measures them side by side."
    )


def _on_criterion(analysis: Analysis) -> list[str]:
    criterion, reference = analysis.verdict.criterion, quoted(analysis.verdict.reference)
    if not analysis.sample.criterion:
        return [
            f"No cell is compared on {criterion}: its values are missing, or not all booleans or all numbers."
        ]
    if not (compared := analysis.on_criterion):
        return [f"No cell is compared on {criterion}: one side has no run that counts and was judged on it."]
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
        return [headline, *seen, *_margins(analysis), *([_why_none(analysis)] if unsettled else [])]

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
        sentences.append(f"Inconclusive, which is not the same as equal: {names}.")
    return [headline, *sentences, *seen, *_margins(analysis)]


def _margins(analysis: Analysis) -> Iterator[str]:
    """Say which cells are within the margin, as the gate would."""
    margin, gaps = analysis.verdict.margin, [gap for gap in analysis.on_criterion if not gap.withheld]
    if not (margin and analysis.verdict.better and gaps) or (gaps[0].kind == "rate" and margin >= 1):
        return
    for within, words in ((True, "Within"), (False, "Not shown to be within")):
        if cells := [quoted(gap.cell) for gap in gaps if (analysis.worst_loss(gap) < margin) == within]:
            amount = numbers.amount(margin, gaps[0].kind)
            yield f"{words} the margin of {amount}: {listed(cells, len(cells))}."


def _why_none(analysis: Analysis) -> str:
    sample = analysis.sample
    if analysis.few_tasks:
        return (
            f"Too few tasks were run to claim anything: it takes at least {FEWEST_TASKS}, and the suite has "
            f"{len(sample.tasks)}."
        ) + " Each task's own gaps are given instead." * bool(analysis.task_gaps)
    if not sample.tasks and max(map(sample.kept.size, sample.cells)) < FEWEST_RUNS:
        return f"Too few runs were made to claim anything: it takes at least {FEWEST_RUNS} a side."
    return "That does not show that they are equal: the interval says how large a gap could still be."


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
        yield f"These are only leads, which may be chance and need runs of their own: {listed(names, 4)}."


def _cells(gaps: list[Gap]) -> str:
    """Name every one of these cells with its gap, the largest first."""
    ordered = sorted(gaps, key=lambda gap: -abs(gap.gap - gap.null))
    return listed((f"{quoted(gap.cell)} ({numbers.gap_text(gap)})" for gap in ordered), len(gaps))
