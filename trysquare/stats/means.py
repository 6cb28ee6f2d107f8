"""Tests the gap between two means, and gives the one interval that agrees with that test."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trysquare.stats.boundaries import (
    FEWEST_NUMBERS,
    FEWEST_RUNS,
    FEWEST_TASKS,
    LEVEL,
    critical,
    student_critical,
    student_p,
)
from trysquare.stats.permutation import can_relabel, mean_test, rate_test, sign_test
from trysquare.stats.resample import Values
from trysquare.stats.rule import Evidence, without_noise
from trysquare.stats.score_intervals import wilson
from trysquare.stats.within_tasks import Within


class Sides(NamedTuple):
    """Holds the values of the reference and of a cell, and says how to compare them."""

    reference: Values
    cell: Values
    paired: bool = False
    """The values are the means of the same tasks, and not single runs."""
    binary: bool = False
    """Every run gave 0 or 1."""
    ratio: bool = False
    """The gap is the logarithm of the ratio of the means, and not their difference."""
    within: Within | None = None
    """With this, the gap is claimed on these very tasks, and not on tasks like them."""
    tasks: Sequence[str] = ()

    @property
    def gap(self) -> float:
        reference, cell = (float(side.sum()) / len(side) for side in (self.reference, self.cell))
        if math.isclose(reference, cell, rel_tol=1e-13):
            return 0.0
        return math.log(cell / reference) if self.ratio else cell - reference

    @property
    def by_task(self) -> Values:
        return without_noise(self.cell - self.reference, np.abs(self.reference))


def weigh(counts: Sequence[Sides], level: float) -> Evidence:
    """Weigh a gap that must hold on each of several ways to count the runs. The first gives its size.

    The interval spans those of all the counts, so it excludes zero just when every test rejects.
    """
    gaps, chances = [sides.gap for sides in counts], [p_value(sides) for sides in counts]
    ends = [_agreeing(*each, level) for each in zip(counts, gaps, chances, strict=True)]
    low, high = min(low for low, _ in ends), max(high for _, high in ends)
    p = max(chances) if min(gaps) > 0 or max(gaps) < 0 else 1.0
    return Evidence(gaps[0], low, high, p, low > 0 or high < 0)


def p_value(sides: Sides) -> float:
    """Return the chance of a gap this large between equal cells."""
    reference, cell = sides.reference, sides.cell
    if not (gap := sides.gap):
        return 1.0
    if sides.within:
        return sides.within.relabelled(sides.by_task, sides.binary).p
    if sides.paired:
        p = sign_test(gaps := sides.by_task)
        return p if sides.binary or sides.ratio or p >= LEVEL else max(p, _student([gaps], gap))
    if sides.binary:
        p = rate_test(reference, cell)
    elif can_relabel(reference, cell):
        # Welch's test allows for unequal spreads, and relabelling for few runs, ties and heavy tails.
        p = _student([side / side.mean() if sides.ratio else side for side in (reference, cell)], gap)
        p = p if p >= LEVEL else max(p, mean_test(reference, cell))
    else:  # On the difference, Welch's test errs on the safe side when tails are heavy.
        p = _student([reference, cell], sides._replace(ratio=False).gap)
    return p if min(len(reference), len(cell)) >= FEWEST_RUNS else max(p, LEVEL)


def interval(sides: Sides, level: float) -> tuple[float, float]:
    """Return the score interval of the gap, which has a width even when all runs were alike."""
    reference, cell, gap = sides.reference, sides.cell, sides.gap
    if sides.binary and sides.within:
        down, up = sides.within.rate_errors(sides.by_task, level)
        return gap - down, gap + up
    if sides.binary and sides.paired:
        down, up = (_wilson(sides.by_task, 1 + way * gap, level) for way in (1, -1))
        return gap - down, gap + up
    if sides.binary:  # Newcombe's interval. Without the half run, small samples would be too narrow.
        errors = [
            [_wilson(side, room, level, 0.5 / len(side)) for room in (side.mean(), 1 - side.mean())]
            for side in (reference, cell)
        ]
    else:
        if sides.ratio:
            reference, cell = reference / reference.mean(), cell / cell.mean()
        size = float(max(np.abs(reference).max(), np.abs(cell).max()))
        if sides.paired:
            # A task that makes up much of the total pulls the ratio towards its own, and so looks usual.
            weights = (reference + cell) / (2 * len(cell)) if sides.ratio else np.zeros(1)
            gaps = (cell - reference) / (1 - weights).clip(0.1)
            if within := sides.within:
                if sides.ratio:
                    scales = np.array([[sides.reference.mean()], [sides.cell.mean()]])
                    within = within._replace(squares=within.squares / scales**2)
                error = within.number_error(gaps if sides.ratio else gaps - gap, size, level)
                return gap - error, gap + error
            errors = [[0, 0], *_errors([gaps], size, level)]
        else:
            errors = _errors([reference, cell], size, level)
    (reference_down, reference_up), (down, up) = errors
    return gap - math.hypot(down, reference_up), gap + math.hypot(up, reference_down)


def bounds(sides: Sides, level: float) -> tuple[float, float]:
    """Return the interval on which a margin or a limit may rest. With too few values, it has no ends."""
    if sides.within:
        count, fewest = sides.within.pairs, FEWEST_RUNS if sides.binary else FEWEST_NUMBERS
    else:
        count = min(len(sides.reference), len(sides.cell))
        fewest = FEWEST_TASKS if sides.paired else FEWEST_RUNS if sides.binary else FEWEST_NUMBERS
    return interval(sides, level) if round(count, 9) >= fewest else (-math.inf, math.inf)


def _agreeing(sides: Sides, gap: float, p: float, level: float) -> tuple[float, float]:
    """Return the interval, with its end nearer zero taken from the test where the two disagree."""
    low, high = interval(sides, level)
    if (low > 0 or high < 0) == (p < level):
        return low, high
    end = gap * (1 - critical(level) / max(critical(max(p, 1e-300)), critical(level) / 2))
    return (end, high) if gap > 0 else (low, end)


def _errors(samples: Sequence[Values], size: float, level: float) -> list[list[float]]:
    """Return how far below and above its mean each sample's true mean may be.

    Runs to come may lie as far out as any that was seen. If all were alike, they may differ by their size.
    """
    offsets = [values - values.mean() for values in samples]
    rooms = [max(float((way * own).max()) for own in offsets) for way in (-1, 1)]
    rooms = rooms if min(rooms) > 1e-12 * size else [size or 1.0] * 2
    found = []
    for own in offsets:
        freedom = len(own) - 1
        usual = (
            student_critical(level, freedom) * math.sqrt(_variance(own) / freedom) if freedom else math.inf
        )
        found.append([max(usual, _wilson(own, room, level)) for room in rooms])
    return found


def _wilson(values: Values, room: float, level: float, correction: float = 0) -> float:
    return wilson(len(values), _variance(values), room, level, correction)


def _student(samples: Sequence[Values], gap: float) -> float:
    """Return the p of Student's test on the tasks' gaps, or of Welch's on two sides' runs."""
    if min(map(len, samples)) < 2:
        return LEVEL
    errors = [(_variance(own) / (len(own) - 1), len(own) - 1) for own in samples]
    if not (error := sum(own for own, _ in errors)):
        return 0.0
    freedom = 1 / sum((own / error) ** 2 / count for own, count in errors)
    return student_p(gap / math.sqrt(error), int(freedom + 1e-9))


def _variance(values: Values) -> float:
    """Return what numpy's `var` does, which is several times slower on a few dozen values."""
    offsets = values - values.sum() / len(values)
    return float(offsets @ offsets) / len(values)
