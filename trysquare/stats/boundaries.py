"""Computes the levels of claims and planned looks. The plan prints them at once, so this loads no numpy."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from trysquare.archive.records import Why

LEVEL = 0.05
CEILING = 0.06
"""Noise may get a star this often in the table of typical runs. A mid-p alone would allow 9.5%."""
FEWEST_RUNS = 4
FEWEST_TASKS = 6
"""Five tasks all agree by chance 2 times in 32, which is above the level."""
FEWEST_NUMBERS = 6
"""Fewer runs say too little of how a number varies for a margin to rest on them."""
MAIN_SHARE = 0.7
"""The main cost gets this share of the error that is allowed on spend. Six tasks that agree just reach it."""
EARLY_STAR, EARLY_CLAIM = 0.005, 0.002
"""An early look takes at most these levels for a star and a claim. Both let 5/5 against 0/5 through."""
LEAST_HOPE = 0.13
"""A cell is given up when its chance of a claim at the last look is below this.

It was tuned on benchmarks/looks.py: less saves too few runs, and more loses too much power.
"""
_SUITE_PACE = 0.8
"""An early look at a suite takes the level over the number of looks to this power.

It was tuned on benchmarks/verdicts.py, for the fewest runs at a power of 80%.
"""

Places = list[tuple[float, float]]
"""Each pair is a place where the score may be, and the chance of that place."""

_NORMAL = NormalDist()
_OVERALL_LEVELS: tuple[float, ...] = (1e-6, 1e-5, 1e-4, 1e-3, 0.003, 0.01, 0.02, 0.035, CEILING, 0.08)
_OVERALL_LEVELS += tuple(n / 10 for n in range(1, 10))
_MOST_FREEDOM = 200


class Look(NamedTuple):
    repetitions: int
    level: float
    """A gap is established at this look when its p is below this."""
    futile: float
    """A cell whose p is above this is given up."""
    hopeless: float = -math.inf
    """A cell whose normal score against the margin is below this is given up."""

    def on_gap(self, established: bool, p: float) -> Why | None:
        """Return why a cell with this evidence of a gap on the criterion stops here, if it does."""
        return "established" if established else "futile" if p > self.futile else None

    def on_margin(self, loss: float, worst: float, margin: float) -> Why | None:
        """Return why a cell stops here, if it does, from the loss that was seen and the worst it may be."""
        if worst < margin:
            return "within_margin"
        if math.isinf(worst):
            return None
        return "futile" if (margin - loss) * critical(self.level) < self.hopeless * (worst - loss) else None


class Standard(NamedTuple):
    """A standard says how strong the evidence for a claim must be, given how much the finding looks at."""

    cells: int = 2
    """There are this many cells, the reference included."""
    looks: tuple[int, ...] = ()
    look: int = 0
    """With planned looks, this is the one that is being taken."""
    suite: bool = False
    """A round of a suite holds many runs, so its early looks get more of the level."""

    def boundary(self, share: float = 1) -> Look:
        """Split a family's 5% evenly among the cells, and spread this share of it over the looks."""
        overall = share * LEVEL / max(1, self.cells - 1)
        if not self.looks:
            return Look(0, overall, 1.0)
        if self.suite:
            return _of_a_suite(self.looks, overall)[self.look]
        return boundaries(self.looks, overall, EARLY_CLAIM)[self.look]


@cache
def boundaries(looks: tuple[int, ...], overall: float = CEILING, most: float = EARLY_STAR) -> dict[int, Look]:
    """Return one task's looks by their repetitions. By default they are for the table of typical runs."""
    return _looks(looks, overall, _early(looks, overall, most))


@cache
def _of_a_suite(looks: tuple[int, ...], overall: float) -> dict[int, Look]:
    early = overall / len(looks) ** _SUITE_PACE
    while _levels(looks, overall, early)[-1] < early:  # Looks that lie far apart would use the level up.
        early *= 0.9
    return _looks(looks, overall, early)


def _looks(looks: tuple[int, ...], overall: float, early: float) -> dict[int, Look]:
    shares = [look / looks[-1] for look in looks]
    return {
        look: Look(look, min(level, LEVEL), _futile(share, overall), _hopeless(share, overall))
        for look, share, level in zip(looks, shares, _levels(looks, overall, early), strict=True)
    }


def repeated_p(looks: tuple[int, ...], look: int, p: float) -> float:
    """Return the least overall level at which this look of the table of typical runs lets `p` through."""
    early, place = _early(looks, CEILING, EARLY_STAR) / CEILING, looks.index(look)
    levels = [_levels(looks, overall, overall * early)[place] for overall in _OVERALL_LEVELS]
    above = bisect_left(levels, p)
    if above == len(levels):
        return 1.0
    if not above:
        return _OVERALL_LEVELS[0] * p / levels[0]
    share = math.log(p / levels[above - 1]) / math.log(levels[above] / levels[above - 1])
    return max(p, math.pow(_OVERALL_LEVELS[above - 1], 1 - share) * math.pow(_OVERALL_LEVELS[above], share))


def critical(level: float) -> float:
    """Return the normal score of a two-sided level."""
    return -_NORMAL.inv_cdf(level / 2)


def student_p(score: float, freedom: int) -> float:
    """Return the two-sided p of Student's t, by its finite series for whole degrees of freedom."""
    freedom = min(freedom, _MOST_FREEDOM)
    angle, odd = math.atan(abs(score) / math.sqrt(freedom)), freedom % 2
    term, series, cosine = math.cos(angle) if odd else 1.0, 0.0, math.cos(angle) ** 2
    for power in range(odd, freedom - 1, 2):
        series, term = series + term, term * cosine * (power + 1) / (power + 2)
    within = math.sin(angle) * series
    return max(0.0, 1 - (2 / math.pi * (angle + within) if odd else within))


@cache
def student_critical(level: float, freedom: int) -> float:
    """Return the t score of a two-sided level."""
    return math.tan(least(lambda angle: student_p(math.tan(angle), freedom) <= level, math.pi / 2))


def _early(looks: tuple[int, ...], overall: float, most: float) -> float:
    return min(most, overall / 2 / max(1, len(looks) - 1))


@cache
def _levels(looks: tuple[int, ...], overall: float, early: float) -> list[float]:
    """Return Haybittle-Peto levels: `early` at each early look, and what is left of the error at the last.

    Under no effect the score is a Brownian motion, followed here from look to look. Futility stops are left
    out, so the levels also hold for a measure or a reference that has no say in them.
    """
    if len(looks) == 1:
        return [overall]
    times = [0, *(look / looks[-1] for look in looks)]
    going_on, left = [(0.0, 1.0)], overall
    for before, now, after in zip(times, times[1:], times[2:], strict=False):
        step, edge = math.sqrt(now - before), critical(early) * math.sqrt(now)
        left -= _beyond(going_on, step, edge)
        going_on = _within(going_on, step, edge, min(step, math.sqrt(after - now)))
    last = least(lambda edge: _beyond(going_on, math.sqrt(1 - times[-2]), edge) <= left, 10)
    return [*[early] * (len(looks) - 1), math.erfc(last / math.sqrt(2))]


def _beyond(places: Places, step: float, edge: float) -> float:
    """Return the chance to be past either edge one step later, from places that are symmetric."""
    return sum(mass * math.erfc((edge - at) / (step * math.sqrt(2))) for at, mass in places)


def _within(places: Places, step: float, edge: float, detail: float) -> Places:
    """Return the places inside the edge one step later, as the nodes and weights of Simpson's rule."""
    parts = 2 * min(60, max(6, math.ceil(1.5 * edge / detail)))
    width, found = edge / parts, []
    for node in range(parts + 1):
        at, weight = node * width, 1 if node in (0, parts) else 4 if node % 2 else 2
        density = sum(mass * math.exp(-(((at - start) / step) ** 2) / 2) for start, mass in places)
        found.append((at, density / (step * math.sqrt(2 * math.pi)) * weight * width / 3))
    return [*found, *((-at, mass) for at, mass in found)]


@cache
def _futile(share: float, overall: float) -> float:
    """Return the p above which a claim is unlikely in the end, over the effects that the score allows."""
    final = critical(overall)

    def hopeful(score: float) -> bool:
        ends = NormalDist(score / math.sqrt(share), math.sqrt((1 - share) / share))
        return 1 - ends.cdf(final) + ends.cdf(-final) >= LEAST_HOPE

    return 1.0 if share == 1 or hopeful(0) else math.erfc(least(hopeful, final) / math.sqrt(2))


def _hopeless(share: float, overall: float) -> float:
    """Return the score below which a pass of the margin is unlikely in the end, in the same way."""
    if share == 1:
        return -math.inf
    return critical(overall) * math.sqrt(share) + _NORMAL.inv_cdf(LEAST_HOPE) * math.sqrt(1 - share)


def least(holds: Callable[[float], bool], high: float) -> float:
    """Return the least number from 0 to `high` for which a condition holds, as it must for all above."""
    low = 0.0
    for _ in range(26):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
