"""Measures how runs vary within each task, which is the only chance that a claim on these tasks faces."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trysquare.stats.boundaries import student_critical
from trysquare.stats.relabelling import Relabelled, log_ways
from trysquare.stats.resample import Values
from trysquare.stats.score_intervals import tango, wilson


class Within(NamedTuple):
    """Holds a row for the reference and one for the cell, with a column for each task."""

    runs: NDArray[np.int64]
    squares: Values
    """These are the sums of the runs' squared distances from their own side's mean."""

    @property
    def pairs(self) -> float:
        """Return the number of equally weighted pairs of runs that would tell as much."""
        return 2 * self.runs.size**2 / 4 / float((1 / self.runs).sum())

    def variances(self, gaps: Values) -> Values:
        """Return what each task adds to the variance of the mean gap, over its relabellings."""
        reference, cell = self.runs
        total, squares = reference + cell, self.squares[0] + self.squares[1]
        found: Values = (squares * total / (reference * cell) + gaps**2) / ((total - 1) * len(gaps) ** 2)
        return found

    def relabelled(self, gaps: Values, binary: bool) -> Relabelled:
        variances = self.variances(gaps)
        if not (variance := float(variances.sum())):
            return Relabelled(0, 0, 0, 0)
        shares = 2 / (self.runs[0] + self.runs[1])
        steps = shares / len(gaps) if binary else np.sqrt(variances * shares)
        ways = sum(map(log_ways, *self.runs[:, variances > 0].tolist()))
        return Relabelled(float(gaps.sum()) / len(gaps), variance, float(variances @ steps) / variance, ways)

    def rate_errors(self, gaps: Values, level: float) -> list[float]:
        """Return how far below and above the mean of these gaps in a rate the true one may be."""
        variance, gap = float(self.variances(gaps).sum()), float(gaps.sum()) / len(gaps)
        return [tango(self.pairs, variance, way * gap, level) for way in (-1, 1)]

    def number_error(self, offsets: Values, size: float, level: float) -> float:
        """Return how far off a gap in a number may be, from the tasks' distances to that gap.

        Runs to come may lie as far out as any that was seen. If all were alike, they may differ by `size`.
        """
        total = self.runs.sum(axis=0)
        if (freedom := int((total - 1).sum()) - 1) < 1:
            return math.inf
        room = float(np.sqrt(self.squares.sum(axis=0) + offsets**2).max())
        if room <= 1e-12 * size:
            return wilson(self.pairs, 0, size or 1.0, level)
        variances = self.variances(offsets)
        variance = float(variances.sum())
        # Satterthwaite's freedom, which is small when a few tasks hold most of the variance.
        fitted = 1 / float(((variances / variance) ** 2 / (total + 1)).sum()) - 2
        score = student_critical(level, max(1, min(freedom, round(fitted))))
        return max(score * math.sqrt(variance * (1 + 1 / freedom)), wilson(self.pairs, 0, room, level))
