"""Reports on the planned looks: where each cell stopped, and why."""

from collections.abc import Iterator
from typing import Any

from trysquare.archive.records import Stop
from trysquare.report.analysis import Analysis
from trysquare.report.tables import TextTable
from trysquare.report.text import listed, quoted
from trysquare.stats.looks import rounds

_WHY = {
    "established": "it was shown to differ from the reference",
    "futile": "more runs were unlikely to show a difference",
    "within_margin": "it was shown to be within the margin",
}


def table(analysis: Analysis) -> TextTable:
    sample = analysis.sample
    rows = [
        [cell, _why(analysis, cell), str(sample.valid.size(cell)), _compared(analysis, cell)]
        for cell in (sample.cells if analysis.experiment.looks else ())
    ]
    return TextTable(["cell", "why it stopped", "runs", "repetitions compared"], rows, 2)


def repetitions(analysis: Analysis, cell: str) -> str:
    """Say how often each task was really run, which is less than the look's number if it rested."""
    return " to ".join(map(str, dict.fromkeys(analysis.repetitions_run(cell))))


def _has_rested(analysis: Analysis, cell: str) -> bool:
    return analysis.repetitions_run(cell)[0] < analysis.compared[cell]


def _compared(analysis: Analysis, cell: str) -> str:
    if cell not in analysis.compared:
        return ""
    return repetitions(analysis, cell) + f" of the first {analysis.compared[cell]}" * _has_rested(
        analysis, cell
    )


def legend(analysis: Analysis) -> str:
    if not (looks := analysis.experiment.looks):
        return ""
    first, *_, last = (analysis.standard(look).boundary() for look in looks)
    return (
        f"Looks at {listed(map(str, looks), len(looks))} repetitions were declared before the first run, on "
        f"{analysis.looked_on.criterion} against {quoted(analysis.looked_on.reference)}. A claim takes a "
        f"level of {first.level:.2g} at an early look and {last.level:.2g} at the last. "
        "Each gap compares the same number of runs from both sides; scores and spend count every run."
    )


def caveats(analysis: Analysis) -> Iterator[str]:
    experiment, stops = analysis.experiment, analysis.measures.stops
    for stop in analysis.lapsed:
        yield (
            f"{quoted(stop.cell)} was stopped by the look at {stop.repetitions} because "
            f"{_reason(analysis, stop)}. With today's scores and cells that no longer holds. "
            "The stop stands; the gaps are today's."
        )
    if early := [quoted(s.cell) for s in stops if s.why == "established" and s not in analysis.lapsed]:
        yield f"A gap that stops its cell early tends to look larger than it is: {listed(early, 4)}."
    if early := [quoted(s.cell) for s in stops if s.why == "within_margin" and s not in analysis.lapsed]:
        yield f"A cell that passes its margin early tends to look better than it is: {listed(early, 4)}."
    if experiment.looks and any(_has_rested(analysis, cell) for cell in analysis.compared):
        yield (
            "Tasks on which all runs agreed skipped some repetitions. Every task weighs the same in a gap, "
            "but a cell's spend counts each run that was made."
        )
    if experiment.looks and sum(len(values) > 1 for values in experiment.axes.values()) > 1:
        yield "Factors are left out: the planned looks cover pairs of cells, not averages over several pairs."


def record(analysis: Analysis) -> dict[str, Any]:
    """Return the looks and the stops for synthesis.json."""
    if not (looks := analysis.experiment.looks):
        return {}
    taken = [analysis.standard(look).boundary() for look in looks]
    return {
        "looks": [
            {"repetitions": one.repetitions, "level": one.level, "futile": one.futile} for one in taken
        ],
        "stops": [
            {"cell": s.cell, "repetitions": s.repetitions, "why": s.why, "holds": s not in analysis.lapsed}
            for s in analysis.measures.stops
        ],
    }


def _reason(analysis: Analysis, stop: Stop) -> str:
    if stop.why == "futile" and analysis.looked_on.margin:
        return "a pass of the margin was unlikely"
    return _WHY[stop.why]


def _why(analysis: Analysis, cell: str) -> str:
    rows = analysis.sample.rows_of[cell]
    for stop in analysis.measures.stops:
        if stop.cell == cell:
            lapsed = ", which no longer holds" if stop in analysis.lapsed else ""
            return _reason(analysis, stop) + lapsed
    if any(row.state != "valid" for row in rows):
        return "not finished"
    if cell == analysis.looked_on.reference:
        return "it is the reference, so it stops with the last cell"
    if rounds(rows, analysis.experiment.looks) >= analysis.experiment.repetitions:
        return "it reached the last look"
    return "no longer declared" if cell in analysis.measures.stale else "not recorded"
