"""Where each mark of a picture goes, in percent of its width, so that it is drawn at any size."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from trysquare.report import figures, tables
from trysquare.report.analysis import COST_NAMES, Analysis
from trysquare.stats.gaps import Gap
from trysquare.stats.levels import score
from trysquare.stats.resample import point


class Scale:
    """From values to percent, with round ticks."""

    def __init__(self, values: Iterable[float], log: bool = False) -> None:
        self._warp = math.log2 if log else float
        warped = [self._warp(value) for value in values]
        self._low, self._high = min(warped), max(warped)
        if self._low == self._high:
            self._high += 1
        span = self._high - self._low
        if log and span > 2:
            step = math.ceil(span / 4)
            self.ticks = [2.0**power for power in _multiples(self._low, self._high, step)]
        else:
            low, high = (2**self._low, 2**self._high) if log else (self._low, self._high)
            unit = 10 ** math.floor(math.log10((high - low) / 4.5))
            step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 4.5)
            self.ticks = _multiples(low, high, step)

    def __call__(self, value: float) -> float:
        return round(5 + 90 * (self._warp(value) - self._low) / (self._high - self._low), 1)

    def labelled(self, prefix: str = "", factor: float = 1, suffix: str = "") -> list[tuple[float, str]]:
        return [(self(tick), prefix + _short(tick * factor) + suffix) for tick in self.ticks]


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
    """Each cell, its median and its dots."""


class Scatter(NamedTuple):
    across: str
    up: str
    across_ticks: list[tuple[float, str]]
    up_ticks: list[tuple[float, str]]
    points: list[tuple[float, float, bool]]
    """With whether it is the reference."""
    labels: list[tuple[float, float, str]]
    cells: list[str]


def forests(analysis: Analysis, gaps: list[Gap]) -> list[Forest]:
    """Each gap with its interval: one picture for each measure, the criterion first."""
    found = []
    for measure in (*analysis.sample.outcomes, *analysis.sample.costs):
        if not (own := [gap for gap in gaps if gap.measure == measure.name]):
            continue
        kind, null = own[0].kind, own[0].null
        scale = Scale([null, *(value for g in own for value in (g.gap, g.low, g.high))], log=kind == "ratio")
        lines = [
            Interval(
                ": ".join(tables.labels(gap)),
                gap,
                *(scale(gap.gap), scale(gap.low), scale(gap.high)),
                tables.marked(analysis, gap),
                f"{figures.interval_text(gap, measure.whole)}, p {figures.chance(gap.p)}",
            )
            for gap in own
        ]
        ticks = scale.labelled("\u00d7" if kind == "ratio" else "", 100 if kind == "rate" else 1)
        title = COST_NAMES.get(measure.name, measure.name)
        title = title.removesuffix(" (s)") if kind == "ratio" else title
        found.append(Forest(title, measure == analysis.sample.criterion, scale(null), ticks, lines))
    return found


def strips(analysis: Analysis) -> list[Strip]:
    """Each run that counts as a dot."""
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
        found.append(Strip(COST_NAMES[measure.name], scale.labelled(), lines))
    return found


def scatter(analysis: Analysis) -> Scatter | None:
    """The criterion against what it costs, one point for each cell."""
    criterion, spend = analysis.sample.criterion, analysis.sample.spend
    if not criterion or not spend:
        return None
    costs = {cost.cell: cost.median for cost in analysis.costs if cost.measure == spend.name}
    levels = {cell: found.value for cell in costs if (found := score(analysis.sample.kept, cell, criterion))}
    if len(levels) < 2:
        return None
    is_rate = criterion.kind == "rate"
    across, up = Scale([0, *costs.values()]), Scale([0, 1] if is_rate else levels.values())
    points = [
        (across(costs[cell]), round(100 - up(level), 1), cell == analysis.verdict.reference)
        for cell, level in levels.items()
    ]
    up_ticks = up.labelled(factor=100, suffix="%") if is_rate else up.labelled()
    return Scatter(
        f"median {COST_NAMES[spend.name]}",
        criterion.name,
        across.labelled(),
        [(round(100 - at, 1), text) for at, text in up_ticks],
        points,
        _shared_labels(points),
        list(levels),
    )


def task_grid(analysis: Analysis) -> dict[tuple[str | None, str], float]:
    """The length of the bar for each task and cell."""
    values = [score.value for score in analysis.task_scores]
    is_rate = all(score.passed is not None for score in analysis.task_scores)
    low, high = (0, 1) if is_rate else (min(0, *values), max(0, *values))
    return {
        (s.task, s.cell): round(100 * (s.value - low) / (high - low or 1), 1) for s in analysis.task_scores
    }


def _shared_labels(points: list[tuple[float, float, bool]]) -> list[tuple[float, float, str]]:
    """Points too close for a number each share one label, which reads from left to right."""
    groups: list[list[tuple[float, float, int]]] = []
    for x, y, number in sorted((x, y, number) for number, (x, y, _) in enumerate(points, 1)):
        near = (g for g in groups if abs(g[0][1] - y) < 4 and x - g[-1][0] < 4 + 2.5 * (len(g) - 1))
        if group := next(near, None):
            group.append((x, y, number))
        else:
            groups.append([(x, y, number)])
    return [
        (round((g[0][0] + g[-1][0]) / 2, 1), min(y for _, y, _ in g), ",".join(str(n) for *_, n in g))
        for g in groups
    ]


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [step * n for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _short(value: float) -> str:
    size, suffix = next(((s, letter) for s, letter in ((1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, ""))
    return f"{value / size:.7g}{suffix}"
