"""Groups and counts the reasons why each cell's runs failed."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from trysquare.archive.records import Row
from trysquare.report.analysis import Analysis
from trysquare.report.text import run_label, shortened

# What differs between two tellings of one failure: times, addresses and temporary folders.
_INCIDENTAL = re.compile(r"\b\d+(\.\d+)? ?m?s\b|0x[0-9a-f]+|/tmp/\S+")


class Reason(NamedTuple):
    subject: str
    text: str
    runs: list[tuple[str, str | None]]
    """Each run has a label and a link."""


def reasons(analysis: Analysis, link_of: Callable[[int], str | None]) -> dict[str, list[Reason]]:
    """Return each cell's reasons, the criterion's and then the commonest first."""
    groups: dict[str, dict[tuple[str, str], Reason]] = {cell: {} for cell in analysis.sample.cells}
    bad = _bad_values(analysis)
    for position, row in enumerate(analysis.measures.rows):
        for subject, text in _failures(row, bad):
            key = (subject, _INCIDENTAL.sub("", text))
            reason = groups[row.cell].setdefault(key, Reason(subject, shortened(text.strip(), 400), []))
            reason.runs.append((run_label(row, analysis.titles), link_of(position)))

    def order(reason: Reason) -> tuple[bool, int]:
        return not reason.subject.startswith(f"{analysis.verdict.criterion} is "), -len(reason.runs)

    return {cell: sorted(found.values(), key=order) for cell, found in groups.items() if found}


def tally(found: list[Reason]) -> Counter[str]:
    """Count the runs that each subject concerns, whatever their reasons."""
    return Counter(reason.subject for reason in found for _ in reason.runs)


def runs(analysis: Analysis, link_of: Callable[[int], str | None]) -> dict[str, list[tuple[str, str | None]]]:
    """Return every run that has a link, by cell."""
    found: dict[str, list[tuple[str, str | None]]] = {cell: [] for cell in analysis.sample.cells}
    for position, row in enumerate(analysis.measures.rows):
        if link := link_of(position):
            found[row.cell].append((run_label(row, analysis.titles), link))
    return found


def _bad_values(analysis: Analysis) -> dict[str, bool]:
    """Return the value that is a failure, for each boolean metric."""
    verdict = analysis.verdict
    rates = [metric for metric, measure in analysis.sample.metrics.items() if measure.kind == "rate"]
    explained = {
        (metric, row.metrics.get(metric))
        for row in analysis.measures.rows
        for metric in rates
        if row.state == "valid" and row.reasons.get(metric)
    }
    # Where the scenario does not say, a metric that is only ever explained when true names a fault.
    bad = {metric: (metric, True) in explained and (metric, False) not in explained for metric in rates}
    declared = [m for v in analysis.experiment.validators if v.mode == "checks" for m in v.metrics]
    bad |= {metric: False for metric in (*declared, *verdict.validity) if metric in bad}
    if verdict.better and verdict.criterion in bad:
        bad[verdict.criterion] = verdict.better == "lower"
    return bad


def _failures(row: Row, bad: dict[str, bool]) -> Iterator[tuple[str, str]]:
    if row.state == "validator_failed":
        yield "a validator failed", row.detail
    elif row.cause or row.ending not in (None, "finished"):
        yield f"ended with {row.cause or row.ending}", row.detail
    if row.state == "valid":
        for metric, value in row.metrics.items():
            if value is None or value is bad.get(metric):
                outcome = "unjudged" if value is None else str(value).lower()
                yield f"{metric} is {outcome}", str(row.reasons.get(metric) or "")
