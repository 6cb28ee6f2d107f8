"""Where a planned look stops a cell. No numpy: the plan needs these too, and must print at once."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

LEVEL = 0.05
CEILING = 0.06
"""The most that noise may be starred. A mid-p alone allows 9.5%, at 2 runs against 5, and 7.5% on rates."""
FEWEST_RUNS = 4
FEWEST_TASKS = 6
"""With five, all of them agree by chance 2 times in 32, which is above the ceiling."""
EARLY_LEVEL = 0.005
"""Strict, yet 5/5 against 0/5 is a star."""
LEAST_HOPE = 0.139
"""A cell is given up when its chance of a star at the last look is below this.

Tuned on benchmarks/looks.py: less saves too few runs, and more loses too much power.
"""

Places = list[tuple[float, float]]
"""Where the score may be, with the chance of each place."""

_NORMAL = NormalDist()
_OVERALL_LEVELS = (
    1e-6,
    1e-5,
    1e-4,
    1e-3,
    0.003,
    0.01,
    0.02,
    0.035,
    CEILING,
    0.08,
    *(n / 10 for n in range(1, 10)),
)


class Look(NamedTuple):
    repetitions: int
    level: float
    """The rule of evidence takes this in place of 0.05."""
    futile: float
    """A cell whose p is above this is given up."""


@cache
def boundaries(looks: tuple[int, ...]) -> dict[int, Look]:
    """By number of repetitions. A single look is the fixed design."""
    levels = zip(looks, _levels(looks, CEILING), strict=True)
    # Looks never make a star easier to get than a fixed design would.
    return {look: Look(look, min(level, LEVEL), _futile(look / looks[-1])) for look, level in levels}


def repeated_p(looks: tuple[int, ...], look: int, p: float) -> float:
    """The least overall level at which this look's boundary would let `p` through."""
    levels = [_levels(looks, overall)[looks.index(look)] for overall in _OVERALL_LEVELS]
    above = bisect_left(levels, p)
    if above == len(levels):
        return 1.0
    if not above:
        return _OVERALL_LEVELS[0] * p / levels[0]
    share = math.log(p / levels[above - 1]) / math.log(levels[above] / levels[above - 1])
    return max(p, math.pow(_OVERALL_LEVELS[above - 1], 1 - share) * math.pow(_OVERALL_LEVELS[above], share))


def critical(level: float) -> float:
    """The normal score of a two-sided level."""
    return -_NORMAL.inv_cdf(level / 2)


@cache
def _levels(looks: tuple[int, ...], overall: float) -> list[float]:
    """Haybittle-Peto: one strict level at the early looks, and what is left of the error at the last.

    Under no effect the score is a Brownian motion, followed here from look to look. Futility stops are left
    out, so the levels also hold for a measure or a reference that has no say in them.
    """
    if len(looks) == 1:
        return [overall]
    early = overall / CEILING * min(EARLY_LEVEL, CEILING / 2 / (len(looks) - 1))
    times = [0, *(look / looks[-1] for look in looks)]
    going_on, left = [(0.0, 1.0)], overall
    for before, now, after in zip(times, times[1:], times[2:], strict=False):
        step, edge = math.sqrt(now - before), critical(early) * math.sqrt(now)
        left -= _beyond(going_on, step, edge)
        going_on = _within(going_on, step, edge, min(step, math.sqrt(after - now)))
    last = _least(lambda edge: _beyond(going_on, math.sqrt(1 - times[-2]), edge) <= left, 10)
    return [*[early] * (len(looks) - 1), math.erfc(last / math.sqrt(2))]


def _beyond(places: Places, step: float, edge: float) -> float:
    """The chance to be past the edge one step later, on either side: the places are symmetric."""
    return sum(mass * math.erfc((edge - at) / (step * math.sqrt(2))) for at, mass in places)


def _within(places: Places, step: float, edge: float, detail: float) -> Places:
    """One step later and inside the edge, as the nodes and weights of Simpson's rule."""
    parts = 2 * min(60, max(6, math.ceil(1.5 * edge / detail)))
    width, found = edge / parts, []
    for node in range(parts + 1):
        at, weight = node * width, 1 if node in (0, parts) else 4 if node % 2 else 2
        density = sum(mass * math.exp(-(((at - start) / step) ** 2) / 2) for start, mass in places)
        found.append((at, density / (step * math.sqrt(2 * math.pi)) * weight * width / 3))
    return [*found, *((-at, mass) for at, mass in found)]


@cache
def _futile(share: float) -> float:
    """By predictive power: the chance of a star in the end, over the effects that the score so far allows."""
    final = critical(LEVEL)

    def hopeful(score: float) -> bool:
        ends = NormalDist(score / math.sqrt(share), math.sqrt((1 - share) / share))
        return 1 - ends.cdf(final) + ends.cdf(-final) >= LEAST_HOPE

    return 1.0 if share == 1 or hopeful(0) else math.erfc(_least(hopeful, final) / math.sqrt(2))


def _least(holds: Callable[[float], bool], high: float) -> float:
    low = 0.0
    for _ in range(26):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
