"""Works out where each mark goes in the report's charts."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trysquare.report import numbers, tables
from trysquare.report.analysis import AXIS_NAMES, COST_NAMES, Analysis
from trysquare.report.scale import Scale
from trysquare.stats.gaps import Gap
from trysquare.stats.resample import point


class Interval(NamedTuple):
    label: str
    gap: Gap
    at: float
    low: float
    high: float
    text: str
    detail: str


class Forest(NamedTuple):
    title: str
    main: bool
    is_cost: bool
    null: float
    ticks: list[tuple[float, str]]
    lines: list[Interval]


class Strip(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    lines: list[tuple[str, float, list[tuple[float, int]]]]
    """Each line holds a cell, its median and its dots."""


def forests(analysis: Analysis, gaps: list[Gap], standing: Callable[[Gap], str]) -> list[Forest]:
    """Draw each gap with its interval, in one chart for each measure, the criterion first."""
    found = []
    for measure in (*analysis.sample.outcomes, *analysis.sample.costs):
        if not (own := [gap for gap in gaps if gap.measure == measure.name]):
            continue
        kind, null = own[0].kind, own[0].null
        own = [gap for gap in own if gap.kind == kind]  # A mean of zero leaves a cell with no ratio.
        ends = [value for g in own for value in (g.gap, g.low, g.high) if math.isfinite(g.high - g.low)]
        ends = [value for value in (null, *ends, *(g.gap for g in own)) if value or kind != "ratio"]
        scale, least, most = Scale(ends, log=kind == "ratio"), min(ends), max(ends)
        lines = [
            Interval(
                ": ".join(tables.labels(gap)),
                gap,
                *(scale(gap.gap), scale(max(gap.low, least)), scale(min(gap.high, most))),
                f"{numbers.gap_text(gap, measure.whole)} · {standing(gap)}",
                numbers.interval_text(gap, measure.whole),
            )
            for gap in own
        ]
        ticks = scale.labelled("\u00d7" if kind == "ratio" else "", 100 if kind == "rate" else 1)
        title = (COST_NAMES if kind == "ratio" else AXIS_NAMES).get(measure.name, measure.name)
        main, is_cost = measure == analysis.sample.criterion, measure in analysis.sample.costs
        found.append(Forest(title, main, is_cost, scale(null), ticks, lines))
    return found


def strips(analysis: Analysis) -> list[Strip]:
    """Draw each run that is kept as a dot."""
    found = []
    for measure in analysis.sample.costs:
        runs = {cell: analysis.sample.kept.values(cell, measure) for cell in analysis.sample.cells}
        runs = {cell: values for cell, values in runs.items() if len(values)}
        if measure.name == "turns" or not runs:
            continue
        scale = Scale([0, *(value for values in runs.values() for value in (values.min(), values.max()))])
        lines = []
        for cell, values in runs.items():
            # In five lanes, so that equal runs do not hide each other; a dot that another covers is left out.
            dots = {
                (round(2 * scale(value)) / 2, (2 * run + 2) % 5) for run, value in enumerate(values.tolist())
            }
            lines.append((cell, scale(point(values, "median")), sorted(dots)))
        found.append(Strip(AXIS_NAMES[measure.name], scale.labelled(), lines))
    return found


def task_grid(analysis: Analysis) -> dict[tuple[str | None, str], float]:
    """Return the length of the bar for each task and cell."""
    values = [score.mean for score in analysis.task_scores]
    is_rate = all(score.passed is not None for score in analysis.task_scores)
    low, high = (0, 1) if is_rate else (min(0, *values), max(0, *values))
    return {
        (s.task, s.cell): round(100 * (s.mean - low) / (high - low or 1), 1) for s in analysis.task_scores
    }
