"""Gathers the report's first screen: each cell's standing, the finding, and what would settle the rest."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trysquare.report import numbers, stops
from trysquare.report.analysis import COST_NAMES, Analysis
from trysquare.report.cell_score import cell_score
from trysquare.report.finding import finding, margin_of
from trysquare.report.gate import to_settle
from trysquare.report.tables import TextTable
from trysquare.report.text import quoted
from trysquare.stats.gaps import Gap
from trysquare.stats.levels import CellSpend, pass_or_fail
from trysquare.stats.sample import MAIN_COSTS


class Decision(NamedTuple):
    headline: str
    table: TextTable
    bars: dict[str, float]
    """This gives each cell's score in percent, if the criterion is a rate."""
    claimed: set[str]
    legend: str
    groups: dict[str, Sequence[str]]
    """The sentences stand under these headings. None is empty."""
    sentences: list[str]
    """These are the finding's own, the headline first."""

    def lines(self) -> Iterator[str]:
        """Yield it all for a terminal."""
        yield self.headline
        if self.table:
            yield from ("", *self.table.lines(), self.legend)
        for heading, sentences in self.groups.items():
            yield from ("", f"{heading}:", *(f"- {sentence}" for sentence in sentences))


def decision(analysis: Analysis, differences: list[str], caveats: list[str]) -> Decision:
    found, settle = finding(analysis), list(_what_would_settle(analysis))
    groups: dict[str, Sequence[str]] = {
        "Shown, with 95% confidence": _with_ratios_explained(found.shown),
        "Seen, but not yet certain": _with_ratios_explained(found.uncertain),
        "What would settle it": settle,
        "In detail": found.details,
        f"What differed from {quoted(analysis.verdict.reference)}": differences,
        "Keep in mind": [*found.warnings, *caveats],
    }
    scores = {} if analysis.verdict.sections else {c: cell_score(analysis, c) for c in analysis.sample.cells}
    legend = "A cell is one set-up of the agent."
    if analysis.on_criterion:
        legend += " The true gap lies in its interval with 95% confidence."
        legend += " Pts are percentage points." * (analysis.on_criterion[0].kind == "rate")
    return Decision(
        found.headline,
        _table(analysis, {cell: score.text + score.aside for cell, score in scores.items()}),
        {cell: round(100 * score.rate, 1) for cell, score in scores.items() if score.rate is not None},
        {gap.cell for gap in analysis.on_criterion if gap.established},
        legend,
        {heading: sentences for heading, sentences in groups.items() if sentences},
        [found.headline, *found.shown, *found.uncertain, *settle, *found.details, *found.warnings],
    )


def _with_ratios_explained(sentences: Sequence[str]) -> list[str]:
    first = next((at for at, sentence in enumerate(sentences) if "(\u00d7" in sentence), None)
    note = " That is per run: \u00d70.5 would be half as much as the reference."
    return [sentence + note * (at == first) for at, sentence in enumerate(sentences)]


def _table(analysis: Analysis, scores: dict[str, str]) -> TextTable:
    reference, gaps = analysis.verdict.reference, {gap.cell: gap for gap in analysis.on_criterion}
    columns = {f"score on {analysis.verdict.criterion}": scores}
    if spend := _spend(analysis):
        solving = bool(pass_or_fail(analysis.sample))
        name = f"{COST_NAMES[spend[0].measure]} per {'solved task' if solving else 'run'}"
        columns[name] = {one.cell: _cost_text(one, solving) for one in spend}
    if gaps:
        against = {cell: _gap_text(analysis, gap) for cell, gap in gaps.items()}
        columns[f"against {quoted(reference)}"] = against | {reference: "the reference"}
    rows = [[cell, *(column.get(cell, "n/a") for column in columns.values())] for cell in scores]
    return TextTable(["cell", *columns], rows, len(columns) + 1)


def _spend(analysis: Analysis) -> list[CellSpend]:
    """Return each cell's spend in money, or where a price is lacking in tokens or in time."""
    cells = {one.cell for one in analysis.spend}
    for name in MAIN_COSTS:
        own = [one for one in analysis.spend if one.measure == name and not one.unreported]
        if len(own) == len(cells):
            return own
    return []


def _amount(value: float, measure: str) -> str:
    if measure == "cost":
        return numbers.money(value)
    return numbers.number(value, whole=True) if measure == "in" else f"{numbers.number(value)} s"


def _cost_text(spend: CellSpend, solving: bool) -> str:
    each = spend.per_solved if solving else spend.mean
    text = _amount(each, spend.measure) if each is not None else "none solved" if solving else "n/a"
    return f"{text} ({_amount(spend.total, spend.measure)} in all)"


def _gap_text(analysis: Analysis, gap: Gap) -> str:
    word = analysis.standing(gap)
    if gap.withheld:
        return word
    word = word if gap.established else "not certain" if gap.gap else "no gap seen"
    ends = "interval " * math.isfinite(gap.high - gap.low) + numbers.interval_text(gap)
    early = gap.repetitions and gap.repetitions < analysis.experiment.repetitions
    after = f", after {stops.repetitions(analysis, gap.cell)} repetitions" if early else ""
    return f"{word} ({numbers.gap_text(gap)}, {ends}{after})"


def _what_would_settle(analysis: Analysis) -> Iterator[str]:
    """Speak of the open question that is nearest to an answer: a margin if there is one, or else a gap."""
    gaps, verdict = [gap for gap in analysis.on_criterion if not gap.withheld], analysis.verdict
    sign = -1 if verdict.better == "lower" else 1
    if margin := margin_of(analysis):
        limit = -sign * margin
        gaps = [g for g in gaps if max(sign * g.low, sign * g.high) >= -margin >= -analysis.worst_loss(g)]
        gap = max(gaps, key=lambda gap: sign * gap.gap, default=None)
    else:
        limit = 0
        gap = min((g for g in gaps if not g.established), key=lambda g: (g.p, -abs(g.gap)), default=None)
    if not gap:
        return
    if gap.gap == limit:
        yield "More runs would narrow the interval. `trysquare power` says how many a given gap takes."
        return
    sentence = to_settle(analysis, gap, limit)
    if not verdict.better:  # No way is the good one.
        sentence = sentence.replace(", in its favour", "").replace(", against it", "")
    if "would settle it" in sentence:
        sentence += " Plan for more, since a gap seldom stays as it is."
    if len(analysis.on_criterion) > 1:
        sentence = f"{quoted(gap.cell)} is nearest to an answer. {sentence}"
    both = [one for one in _spend(analysis) if one.cell in (gap.cell, verdict.reference)]
    if both and both[0].measure == "cost":
        each = sum(one.total for one in both) / sum(one.runs for one in both)
        sentence += f" A run has cost {numbers.money(each)} on average."
    yield sentence
