"""Reports on the sections of a rules file: which of them earn their tokens."""

from collections.abc import Iterator

from trysquare.report import numbers
from trysquare.report.analysis import COST_NAMES, Analysis
from trysquare.report.spend_reach import spend_reach
from trysquare.report.tables import TextTable
from trysquare.report.text import listed, quoted
from trysquare.stats.gaps import Gap
from trysquare.wording import counted


def finding(analysis: Analysis) -> Iterator[str]:
    found, verdict = analysis.sections, analysis.verdict
    by_word = {word: [one for one in found if one.verdict == word] for word in ("helps", "hurts", "unclear")}
    helps, hurts, unclear = map(len, by_word.values())
    where = f"on {verdict.criterion}{analysis.on_these_tasks}"
    if helps or hurts:
        yield (
            f"Of {counted(len(found), 'section')}, {helps or 'none'} {'help' if helps > 1 else 'helps'} "
            f"and {hurts or 'none'} {'hurt' if hurts > 1 else 'hurts'} {where}."
        )
    else:
        yield f"None of the {len(found)} sections is shown to help or to hurt {where}."
    for one in found:
        if one.criterion and one.verdict != "unclear":
            size, ends = numbers.gap_text(one.criterion), numbers.interval_text(one.criterion)
            wider = "also shown" if one.criterion.wider else "not shown"
            reach = f" For similar tasks that is {wider}." if analysis.on_these_tasks else ""
            yield f"{quoted(one.title)} {one.verdict}: {size} (95% interval {ends}).{reach}"
    spend = [one.spend for one in found if one.spend and one.spend.established]
    for measure, way in dict.fromkeys((gap.measure, gap.direction) for gap in spend):
        own = [gap for gap in spend if (gap.measure, gap.direction) == (measure, way)]
        names = listed((f"{quoted(gap.cell)} ({numbers.gap_text(gap)})" for gap in own), len(own))
        yield f"Spend, as {COST_NAMES[measure]}, is {way} with {names}."
    if spend:
        yield spend_reach(analysis)
    if unclear:
        tokens = numbers.number(sum(one.tokens for one in by_word["unclear"]))
        yield (
            f"Unclear, which is not the same as useless: {counted(unclear, 'section')} of about {tokens} "
            "tokens. Only a test of the trimmed file against the whole can show that a deletion is safe."
        )


def caveats(analysis: Analysis) -> Iterator[str]:
    if not analysis.sections:
        return
    if apart := [quoted(one.title) for one in analysis.sections if one.criterion and one.criterion.withheld]:
        yield (
            f"Nothing is claimed for {listed(apart, 4)}: the runs with and without were made on other days "
            "or versions, or the validity filter keeps different shares of them."
        )


def table(analysis: Analysis) -> TextTable:
    spend = {one.spend.measure for one in analysis.sections if one.spend}
    head = ["section", "verdict", "tokens", analysis.verdict.criterion]
    head.append(listed(COST_NAMES[name] for name in sorted(spend)) or "spend")
    rows = [
        [one.title, one.verdict, numbers.number(one.tokens), _effect(one.criterion), _effect(one.spend)]
        for one in analysis.sections
    ]
    return TextTable(head, rows, 2)


def legend(analysis: Analysis) -> str:
    return (
        "The runs that had each section against those that did not, with about half of the others present. "
        f"The 95% intervals allow for the {len(analysis.verdict.sections)} sections, and * marks a claim. "
        f"Tokens are the section's own, at four bytes each. {spend_reach(analysis)}"
    )


def _effect(gap: Gap | None) -> str:
    if not gap:
        return "n/a"
    return f"{numbers.gap_text(gap)}{' *' * gap.established} ({numbers.interval_text(gap)})"
