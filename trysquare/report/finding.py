"""What was found, in sentences that rest on established gaps only."""

from collections import Counter

from trysquare.archive.records import Measures
from trysquare.report import numbers
from trysquare.report.analysis import Analysis
from trysquare.report.text import counted, listed, quoted
from trysquare.stats.boundaries import FEWEST_RUNS, FEWEST_TASKS
from trysquare.stats.gaps import Gap
from trysquare.stats.levels import score

_SPELLED_OUT = 3
_COSTS = {
    "in": ("Fewer tokens in", "More tokens in"),
    "out": ("Fewer tokens out", "More tokens out"),
    "turns": ("Fewer turns", "More turns"),
    "duration": ("Faster", "Slower"),
    "cost": ("Cheaper", "Costlier"),
}
_LACKING = {
    "missing": "not run yet",
    "empty": "with no result",
    "validator_failed": "on which a validator failed",
    "unscored": "waiting for a score",
}


def finding(analysis: Analysis) -> list[str]:
    """The headline, then the rest."""
    if not analysis.measures.complete:
        return ["The matrix is incomplete, so no cell is compared yet.", *lacking(analysis.measures)]
    if not analysis.others:
        return ["There is only one cell, so there is nothing to compare."]
    return [*_on_criterion(analysis), *_on_the_rest(analysis)]


def lacking(measures: Measures) -> list[str]:
    sentences = []
    for state, words in _LACKING.items():
        if cells := Counter(row.cell for row in measures.rows if row.state == state):
            sentences.append(f"{counted(cells.total(), 'run')} {words}: {per_cell(cells)}.")
    return sentences


def per_cell(counts: Counter[str]) -> str:
    return listed(f"{count} in {quoted(cell)}" for cell, count in counts.most_common() if count)


def direction(analysis: Analysis, gap: Gap) -> str:
    word = "higher" if _is_up(gap) else "lower"
    if not analysis.verdict.better:
        return word
    return "better" if word == analysis.verdict.better else "worse"


def evidence(analysis: Analysis, gap: Gap) -> str:
    """The figures behind a gap on the criterion."""
    size = numbers.gap_text(gap)
    if gap.low != gap.high:  # One with no width only says that the runs were all alike.
        size += f", 95% interval {numbers.interval_text(gap)}"
    if gap.tasks:
        return f"{size}, over {counted(gap.tasks, 'task')}"
    measure = analysis.sample.metrics[analysis.verdict.criterion]
    sides = [
        score(analysis.behind(gap).kept, cell, measure) for cell in (gap.cell, analysis.verdict.reference)
    ]
    places = numbers.decimals(side.value for side in sides if side)
    return f"{' against '.join(numbers.score_text(side, places) for side in sides)} ({size})"


def _is_up(gap: Gap) -> bool:
    return gap.low > gap.null


def _on_criterion(analysis: Analysis) -> list[str]:
    criterion, reference = analysis.verdict.criterion, quoted(analysis.verdict.reference)
    if not (measure := analysis.sample.criterion):
        return [
            f"No cell is compared on {criterion}: its values are missing, or not all booleans or all numbers."
        ]
    compared = [gap for gap in analysis.gaps if gap.measure == measure.name]
    if not compared:
        return [f"No cell is compared on {criterion}: one side has no run that counts and was judged on it."]
    stars = sorted((gap for gap in compared if gap.established), key=lambda gap: -abs(gap.gap))
    if not stars:
        headline = f"No cell is shown to differ from {reference} on {criterion}."
        return [headline, _why_none(analysis), *_ruled_out(analysis)]

    ways = Counter(direction(analysis, gap) for gap in stars).most_common()
    if len(stars) == 1:
        headline = f"{quoted(stars[0].cell)} is {ways[0][0]} than {reference} on {criterion}."
    else:
        (way, count), *opposite = ways
        headline = f"{count} of {len(analysis.others)} cells {'is' if count == 1 else 'are'} {way} "
        headline += f"than {reference} on {criterion}"
        headline += "".join(f", and {n} {'is' if n == 1 else 'are'} {other}" for other, n in opposite) + "."
    sentences = [
        f"{quoted(gap.cell)} is {direction(analysis, gap)}: {evidence(analysis, gap)}."
        for gap in stars[:_SPELLED_OUT]
    ]
    for way, _ in ways:
        if rest := [gap for gap in stars[_SPELLED_OUT:] if direction(analysis, gap) == way]:
            sentences.append(f"Also {way}: {_cells(analysis, rest)}.")
    if open_cells := [quoted(gap.cell) for gap in compared if not gap.established]:
        sentences.append(f"Inconclusive, which is not the same as equal: {listed(open_cells, 4)}.")
    return [headline, *sentences, *_ruled_out(analysis)]


def _ruled_out(analysis: Analysis) -> list[str]:
    """With many cells, only the table says it."""
    known = [(limit.gap.cell, text) for limit in analysis.limits if (text := numbers.ruled_out(*limit))]
    if len(known) > _SPELLED_OUT:
        return []
    return [f"For {quoted(cell)}, the runs rule out {text}." for cell, text in known]


def _why_none(analysis: Analysis) -> str:
    sample = analysis.sample
    if analysis.few_tasks:
        return (
            f"Too few tasks to establish anything: it takes {FEWEST_TASKS}, and the suite has "
            f"{len(sample.tasks)}. Each task's own gaps are given instead."
        )
    if not sample.tasks and max(map(sample.kept.size, sample.cells)) < FEWEST_RUNS:
        return f"Too few runs to establish anything: it takes at least {FEWEST_RUNS} a side."
    return "That does not show that they are equal: the intervals say how large a gap could still be."


def _on_the_rest(analysis: Analysis) -> list[str]:
    sentences = []
    sample = analysis.sample
    for measure in (*(m for m in sample.outcomes if m != sample.criterion), *sample.costs):
        words = _COSTS.get(measure.name, (f"Lower on {measure.name}", f"Higher on {measure.name}"))
        stars = [gap for gap in analysis.gaps if gap.established and gap.measure == measure.name]
        for up, opening in enumerate(words):
            if found := [gap for gap in stars if _is_up(gap) == up]:
                sentences.append(f"{opening}: {_cells(analysis, found)}.")
    return sentences


def _cells(analysis: Analysis, gaps: list[Gap]) -> str:
    def named(gap: Gap) -> str:
        unit = " s" if gap.measure == "duration" and gap.kind != "ratio" else ""
        return f"{quoted(gap.cell)} ({numbers.gap_text(gap, gap.measure in analysis.whole)}{unit})"

    return listed(map(named, sorted(gaps, key=lambda gap: -abs(gap.gap - gap.null))), 3)
