"""Computes score intervals, which have a width even when all runs were alike. This loads no numpy."""

import math

from trysquare.stats.boundaries import critical, least


def wilson(count: float, variance: float, room: float, level: float, correction: float = 0) -> float:
    """Return how far the true mean may be from that of some values, towards a limit that is `room` away.

    This is Wilson's interval, for any values: a mean that is nearer the limit is given the variance
    that it would have if unseen values at the limit had moved it there.
    """
    if room <= correction:
        return max(0.0, float(room))
    weight = critical(level) ** 2 / count
    middle = (correction + weight * (room - variance / room) / 2) / (1 + weight)
    spread = middle**2 + (weight * variance - correction**2) / (1 + weight)
    return float(min(room, middle + math.sqrt(max(0, spread))))


def tango(pairs: float, variance: float, gap: float, level: float) -> float:
    """Return how far above `gap`, which has this variance, the true gap of two paired rates may be.

    This is Tango's interval: each gap is tried with the likeliest share of split pairs that it allows.
    """
    split = min(1.0, max(pairs * variance, abs(gap)))
    losses, edge = (split - gap) / 2, critical(level) ** 2 / pairs

    def is_too_far(distance: float) -> bool:
        tried = gap + distance
        linear, own = (2 - gap) * tried - split, tried * (1 - tried)
        likeliest = (math.sqrt(max(0, linear**2 + 8 * losses * own)) - linear) / 4
        return distance**2 > edge * (2 * likeliest + own)

    return least(is_too_far, 1 - gap)
