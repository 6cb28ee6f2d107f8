"""The criterion against what it costs, as a numbered point for each cell."""

import math
from typing import NamedTuple

from trysquare.report.analysis import AXIS_NAMES, Analysis
from trysquare.report.scale import Scale
from trysquare.stats.levels import score

_CROWDED, _UNREADABLE = 8, 60
_PHONE_WIDTH = 290
# In pixels, nearest first: where a point's number may go.
_OFFSETS = [
    (0, -13),
    (13, 0),
    (-13, 0),
    (0, 13),
    (11, -11),
    (-11, -11),
    (11, 11),
    (-11, 11),
    (0, -25),
    (0, 25),
]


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


def scatter(analysis: Analysis) -> Scatter | None:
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
