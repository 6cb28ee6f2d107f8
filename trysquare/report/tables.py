"""Builds the report's tables as text, the same in Markdown, HTML and a terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trysquare.archive.records import Attempt, total
from trysquare.report import numbers
from trysquare.report.analysis import AXIS_NAMES, Analysis
from trysquare.report.text import plain, width
from trysquare.stats.gaps import Gap
from trysquare.stats.sample import MAIN_COSTS


class TextTable(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    labels: int = 1
    """This many of the first columns are words, and so read from the left."""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def lines(self) -> list[str]:
        """Return the table's lines, aligned for a terminal."""
        rows = [list(map(plain, row)) for row in (self.head, *self.rows)]
        widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

        def padded(text: str, column: int) -> str:
            padding = " " * (widths[column] - width(text))
            return text + padding if column < self.labels else padding + text

        return ["  ".join(padded(text, column) for column, text in enumerate(row)).rstrip() for row in rows]


def scores(analysis: Analysis) -> TextTable:
    found = {(score.cell, score.metric): score for score in analysis.scores}
    names = [measure.name for measure in analysis.sample.metrics.values()]
    places = {name: numbers.decimals(s.mean for s in analysis.scores if s.metric == name) for name in names}

    def entry(cell: str, name: str) -> str:
        score = found.get((cell, name))
        text = numbers.score_text(score, places[name])
        if not score or score.passed is not None:
            return text
        median = numbers.fixed(score.value, places[name])
        return f"{text} (n={score.n}{f', median {median}' * (median != text)})"

    rows = [[cell, *(entry(cell, name) for name in names)] for cell in analysis.sample.cells]
    return TextTable(["cell", *names], rows if names else [])


def means(analysis: Analysis, found: list[Gap]) -> TextTable:
    rows = [
        [gap.cell, gap.measure, analysis.standing(gap), numbers.gap_text(gap), numbers.interval_text(gap)]
        for gap in found
    ]
    return TextTable(["cell", "measure", "verdict", "gap", "95% interval"], rows, 3)


def spend(analysis: Analysis) -> TextTable:
    """Tabulate what each cell took in money, and where a price is lacking also in tokens or in time."""
    found = {(one.measure, one.cell): one for one in analysis.spend}
    compared = {(gap.measure, gap.cell): gap for gap in analysis.means}
    rows, cells = [], analysis.sample.cells
    for name in MAIN_COSTS:
        own = [found[name, cell] for cell in cells if (name, cell) in found]
        for one in own:
            total, *each = (
                "n/a" if value is None else numbers.number(value, name in analysis.whole)
                for value in (one.total, one.mean, one.per_solved)
            )
            against = ""
            if gap := compared.get((name, one.cell)):
                against = f"{numbers.gap_text(gap)} ({numbers.interval_text(gap)}; {analysis.standing(gap)})"
            total = f"at least {total}" if one.unreported else total
            rows.append([one.cell, AXIS_NAMES[name], str(one.runs), total, *each, against])
        if sum(not one.unreported for one in own) == len(cells):
            break
    head = ["cell", "measure", "runs", "total", "mean per run", "per solved task", "against the reference"]
    if analysis.verdict.sections:
        return TextTable(head[:-1], [row[:-1] for row in rows], 2)
    return TextTable(head, rows, 2)


def costs(analysis: Analysis) -> TextTable:
    found = {(cost.cell, cost.measure): cost for cost in analysis.costs}
    places = {
        measure.name: numbers.decimals(medians, measure.whole)
        for measure in analysis.sample.costs
        if (medians := [cost.median for cost in analysis.costs if cost.measure == measure.name])
    }

    def entry(cell: str, name: str) -> str:
        if not (cost := found.get((cell, name))):
            return "n/a"
        median, low, high = (
            numbers.fixed(value, places[name]) for value in (cost.median, cost.low, cost.high)
        )
        count = f" (n={cost.n})" if cost.n != analysis.sample.kept.size(cell) else ""
        return f"{median} ({low} to {high}){count}"

    rows = [
        [cell, str(analysis.sample.kept.size(cell)), *(entry(cell, name) for name in places)]
        for cell in analysis.sample.cells
    ]
    return TextTable(["cell", "n", *places], rows)


def gaps(analysis: Analysis) -> TextTable:
    cells = [(cell,) for cell in analysis.others] if analysis.gaps else []
    return _gap_table(analysis, ["cell"], analysis.gaps, cells)


def task_gaps(analysis: Analysis) -> TextTable:
    return _gap_table(analysis, ["task", "cell"], analysis.task_gaps)


def factors(analysis: Analysis) -> TextTable:
    return _gap_table(analysis, ["axis", "value"], analysis.factors)


def intervals(analysis: Analysis) -> TextTable:
    rows = []
    for gap in analysis.gaps:
        interval = numbers.interval_text(gap, gap.measure in analysis.whole)
        rows.append([gap.cell, gap.measure, marked(analysis, gap), interval, numbers.chance(gap.p)])
    return TextTable(["cell", "measure", "gap", "95% interval", "p"], rows, 2)


def tasks(analysis: Analysis) -> TextTable:
    found = {(score.task, score.cell): score for score in analysis.task_scores}
    places = numbers.decimals(score.mean for score in analysis.task_scores)
    cells = analysis.sample.cells
    rows = [
        [analysis.title(task), *(numbers.score_text(found.get((task, cell)), places) for cell in cells)]
        for task in analysis.sample.tasks
    ]
    return TextTable(["task", *cells], rows if found else [])


def endings(analysis: Analysis) -> TextTable:
    counts = {
        cell: Counter(
            row.cause or row.ending or ("missing" if row.state == "missing" else "not recorded")
            for row in rows
        )
        for cell, rows in analysis.sample.rows_of.items()
    }
    names = sorted({name for count in counts.values() for name in count}, key=lambda n: (n != "finished", n))
    failed: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in analysis.measures.failed_attempts:
        failed[attempt.run.cell].append(attempt)

    dated = any(row.started for row in analysis.sample.rows)

    def failures(attempts: list[Attempt]) -> list[str]:
        kinds = ", ".join(f"{n} {ending}" for ending, n in Counter(a.ending for a in attempts).most_common())
        return [kinds, numbers.spend(total(a.usage for a in attempts))] if attempts else ["0", ""]

    rows = [
        [
            cell,
            *(str(counts[cell][name]) for name in names),
            str(used.retries) if (used := total(row.usage for row in runs)) else "n/a",
            *(failures(failed[cell]) if analysis.measures.failed_attempts else []),
            *([numbers.dates(runs)] if dated else []),
        ]
        for cell, runs in analysis.sample.rows_of.items()
    ]
    extra = ["failed attempts", "their spend"] if analysis.measures.failed_attempts else []
    return TextTable(["cell", *names, "retries", *extra, *["dates"] * dated], rows)


def marked(analysis: Analysis, gap: Gap) -> str:
    return f"{numbers.gap_text(gap, gap.measure in analysis.whole)} {numbers.mark(gap)}"


def labels(analysis: Analysis, gap: Gap) -> tuple[str, ...]:
    return (*filter(None, (gap.task and analysis.title(gap.task), gap.axis)), gap.cell)


def _gap_table(
    analysis: Analysis, head: list[str], found: list[Gap], lines: Sequence[tuple[str, ...]] = ()
) -> TextTable:
    entries = {(labels(analysis, gap), gap.measure): marked(analysis, gap) for gap in found}
    present = {gap.measure for gap in found}
    names = [m.name for m in (*analysis.sample.costs, *analysis.sample.outcomes) if m.name in present]
    rows = [
        [*line, *(entries.get((line, name), "n/a") for name in names)]
        for line in lines or dict.fromkeys(line for line, _ in entries)
    ]
    return TextTable([*head, *names], rows, len(head))
