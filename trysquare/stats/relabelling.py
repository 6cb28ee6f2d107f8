"""States the test of a claim on these tasks. The plan applies it too, so this loads no numpy.

If the cells are equal, it is chance that gives each run of a task its side. The gap is held against
the exact variance that it has over all those relabellings.
"""

import math
from typing import NamedTuple

_ALLOWANCE = 0.25
"""The gap is shortened by this much of what one run can move it, since few runs do not make a smooth law.

It was tuned on benchmarks/verdicts.py: less lets noise pass 5%, and more loses real gaps.
"""


class Relabelled(NamedTuple):
    """Describes a mean of tasks' gaps, and how it varies when runs change sides within their task."""

    gap: float
    variance: float
    step: float
    """One run moves the gap by about this much."""
    log_ways: float
    """This is the logarithm of the number of relabellings, over the tasks whose runs differ."""

    @property
    def p(self) -> float:
        if not self.variance:
            return 1.0
        score = max(0.0, abs(self.gap) - _ALLOWANCE * self.step) / math.sqrt(self.variance)
        return min(1.0, max(math.erfc(score / math.sqrt(2)), 2 * math.exp(-self.log_ways)))


def log_ways(reference: int, cell: int) -> float:
    """Return the logarithm of the number of ways to deal a task's runs to sides of these sizes."""
    return math.lgamma(reference + cell + 1) - math.lgamma(reference + 1) - math.lgamma(cell + 1)
