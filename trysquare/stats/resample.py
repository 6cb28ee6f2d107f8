"""Resamples runs, and gets the numbers that a plain loop over `random.Random(seed)` would give."""

import math
import random
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from statistics import median
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import LEVEL

Values = NDArray[np.float64]
Statistic = Literal["mean", "median"]

_BLOCK = 1 << 16  # Picks handled at a time, so that the work stays in the processor's cache.
_last_picks: dict[tuple[tuple[int, ...], int, int], list[NDArray[Any]]] = {}


def point(values: Values, statistic: Statistic) -> float:
    return float(median(values.tolist()) if statistic == "median" else values.mean())


def resample(samples: Sequence[Values], statistic: Statistic, draws: int, seed: int) -> list[Values]:
    """Return each sample's statistic in every draw. A draw takes its uniforms for the samples in turn."""
    sizes = tuple(map(len, samples))
    return [
        _drawn(np.asarray(values, float).tobytes(), statistic, sizes, position, draws, seed)
        for position, values in enumerate(samples)
    ]


def bounds(drawn: Values, level: float = LEVEL) -> tuple[float, float]:
    ordered, size = np.sort(drawn), len(drawn)
    low, high = int(level / 2 * size), min(size - 1, int((1 - level / 2) * size))
    return float(ordered[low]), float(ordered[high])


def median_bounds(values: Values) -> tuple[float, float]:
    """Return the exact interval of a median, which is two of the values. Below six, it is their range.

    Resampling gives a narrower one, which held the median of real tasks as seldom as 92% of the time.
    """
    ordered, size = np.sort(values), len(values)
    tails = accumulate(math.comb(size, below) for below in range(size + 1))
    spare = max(0, next(n for n, ways in enumerate(tails) if ways / 2**size > LEVEL / 2) - 1)
    return float(ordered[spare]), float(ordered[-1 - spare])


def _stream(seed: int) -> np.random.RandomState:
    """Return numpy's Mersenne Twister, in the state that `random.Random(seed)` starts from."""
    *key, position = random.Random(seed).getstate()[1]
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", np.array(key, np.uint32), position, 0, 0.0))
    return generator


def _blocks(draws: int, width: int) -> list[slice]:
    rows = max(1, _BLOCK // width)
    return [slice(start, min(start + rows, draws)) for start in range(0, draws, rows)]


# Cached because the reference's draws are the same against every cell of one size.
@lru_cache(maxsize=32)
def _drawn(
    data: bytes, statistic: Statistic, sizes: tuple[int, ...], position: int, draws: int, seed: int
) -> Values:
    values = np.frombuffer(data)
    if values.min() == values.max():
        return np.full(draws, values[0])
    picks, size = _indices(sizes, draws, seed)[position], len(values)
    drawn = np.empty(draws)
    levels, ranks = np.unique(values, return_inverse=True)
    codes = ranks.astype(np.int32)  # These sort several times faster than the values.
    for rows in _blocks(draws, size):
        if statistic == "mean":
            drawn[rows] = values.take(picks[rows]).sum(axis=1) / size
        else:
            picked = codes.take(picks[rows])
            if size > 200:  # With this many runs, finding the middle is quicker than sorting.
                picked.partition(size // 2, axis=1)
                picked[:, size // 2 - 1] = picked[:, : size // 2].max(axis=1)
            else:
                picked.sort(axis=1)
            drawn[rows] = (levels[picked[:, (size - 1) // 2]] + levels[picked[:, size // 2]]) / 2
    return drawn


def _indices(sizes: tuple[int, ...], draws: int, seed: int) -> list[NDArray[Any]]:
    """Return which runs each draw picks, as a table for each sample. It depends on the sizes alone."""
    key = (sizes, draws, seed)
    if tables := _last_picks.get(key):
        return tables
    _last_picks.clear()  # First, unlike lru_cache: at 10,000 runs one set takes 200 MB.
    generator, scale = _stream(seed), np.repeat(sizes, sizes).astype(float)
    tables = [np.empty((draws, size), np.min_scalar_type(size)) for size in sizes]
    for rows in _blocks(draws, len(scale)):
        scaled = generator.random_sample((rows.stop - rows.start, len(scale)))
        scaled *= scale
        for table, size, end in zip(tables, sizes, accumulate(sizes), strict=True):
            table[rows] = scaled[:, end - size : end]
    _last_picks[key] = tables
    return tables
