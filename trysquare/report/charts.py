"""Works out where each mark goes in the report's charts."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trysquare.report import numbers, tables
from trysquare.report.analysis import AXIS_NAMES, COST_NAMES, Analysis
from trysquare.report.scale import Scale
from trysquare.stats.gaps import Gap
from trysquare.stats.levels import score
from trysquare.stats.resample import point

_CROWDED, _UNREADABLE = 8, 60
_PHONE_WIDTH = 290
# In pixels, nearest first: where a point's number may go.
_BESIDE = [(0, -13), (13, 0), (-13, 0), (0, 13)]
_DIAGONAL = [(11, -11), (-11, -11), (11, 11), (-11, 11)]
_OFFSETS = [*_BESIDE, *_DIAGONAL, (0, -25), (0, 25)]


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
    null: float
    ticks: list[tuple[float, str]]
    lines: list[Interval]


class Strip(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    lines: list[tuple[str, float, list[tuple[float, int]]]]
    """Each line holds a cell, its median and its dots."""


class Point(NamedTuple):
    cell: str
    x: float
    y: float
    offset: tuple[int, int]


class Scatter(NamedTuple):
    across: str
    up: str
    across_ticks: list[tuple[float, str]]
    up_ticks: list[tuple[float, str]]
    height: int
    points: list[Point]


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
                ": ".join(tables.labels(analysis, gap)),
                gap,
                *(scale(gap.gap), scale(max(gap.low, least)), scale(min(gap.high, most))),
                f"{numbers.gap_text(gap, measure.whole)} · {standing(gap)}",
                numbers.interval_text(gap, measure.whole),
            )
            for gap in own
        ]
        ticks = scale.labelled("\u00d7" if kind == "ratio" else "", 100 if kind == "rate" else 1)
        title = (COST_NAMES if kind == "ratio" else AXIS_NAMES).get(measure.name, measure.name)
        found.append(Forest(title, measure == analysis.sample.criterion, scale(null), ticks, lines))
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


def task_grid(analysis: Analysis) -> dict[tuple[str, str], float]:
    """Return the length of the bar for each task, by its title, and each cell."""
    values = [score.mean for score in analysis.task_scores]
    is_rate = all(score.passed is not None for score in analysis.task_scores)
    low, high = (0, 1) if is_rate else (min(0, *values), max(0, *values))
    return {
        (analysis.title(s.task or ""), s.cell): round(100 * (s.mean - low) / (high - low or 1), 1)
        for s in analysis.task_scores
    }


def scatter(analysis: Analysis) -> Scatter | None:
    """Draw the criterion against what it costs, as a numbered point for each cell."""
    criterion, spend = analysis.sample.criterion, analysis.sample.spend
    if not criterion or not spend:
        return None
    costs = {
        one.cell: one.mean for one in analysis.spend if one.measure == spend.name and one.mean is not None
    }
    cells = [cell for cell in analysis.sample.cells if cell in costs]
    levels = {cell: found.mean for cell in cells if (found := score(analysis.sample.kept, cell, criterion))}
    if not 2 <= len(levels) <= _UNREADABLE:
        return None
    # Axes from zero show proportions, but a crowd needs all the room.
    crowded, is_rate = len(levels) > _CROWDED, criterion.kind == "rate"
    across = Scale(costs.values() if crowded else [0, *costs.values()])
    zoomed = not is_rate or (crowded and len(set(levels.values())) > 1)
    up, height = Scale(levels.values() if zoomed else [0, 1]), 480 if crowded else 280
    places = [(across(costs[cell]), round(100 - up(level), 1)) for cell, level in levels.items()]
    offsets = _offsets([(x * _PHONE_WIDTH / 100, y * height / 100) for x, y in places])
    up_ticks = up.labelled(factor=100, suffix="%") if is_rate else up.labelled()
    return Scatter(
        f"mean {AXIS_NAMES[spend.name]}",
        criterion.name,
        across.labelled(),
        [(round(100 - at, 1), text) for at, text in up_ticks],
        height,
        [Point(cell, x, y, offset) for cell, (x, y), offset in zip(levels, places, offsets, strict=True)],
    )


def _offsets(points: list[tuple[float, float]]) -> list[tuple[int, int]]:
    """Place each point's number in the first spot that is clear, or else in the clearest."""
    taken, chosen = list(points), []
    for x, y in points:
        others = [other for other in taken if other != (x, y)]
        room = [min([16.0, *(math.dist((x + dx, y + dy), other) for other in others)]) for dx, dy in _OFFSETS]
        dx, dy = _OFFSETS[room.index(max(room))]
        chosen.append((dx, dy))
        taken.append((x + dx, y + dy))
    return chosen
