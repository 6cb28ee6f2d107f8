"""Says in which rounds a suite spares the tasks on which all runs so far agree. This loads no numpy."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, pairwise

from trysquare.archive.records import Row
from trysquare.spec.model import Verdict

_REACH = 3


def rests_in(repetition: int, look: int) -> bool:
    """Say whether a task that was quiet at this look sits out a later repetition, counted from 0.

    It sits out the odd rounds from the third, and only up to three times the rounds that it was seen for.
    Resting more would hide a small loss on many tasks behind a large gain on a few.
    """
    return repetition % 2 == 0 and look <= repetition < _REACH * look


def quiet_runs(looks: Iterable[int]) -> list[int]:
    """Return how many runs a side a task has had at each look, if its runs always agree."""
    stages = pairwise((0, *looks))
    return list(accumulate(sum(not rests_in(n, start) for n in range(start, end)) for start, end in stages))


def quiet_tasks(rows: Iterable[Row], verdict: Verdict) -> list[str]:
    """Return the tasks of a suite on which all these runs count and have one value of the criterion."""
    seen: dict[str, set[object]] = defaultdict(set)
    for row in rows:
        if row.task:
            counts = all(row.metrics.get(metric) is True for metric in verdict.validity)
            seen[row.task].add(row.metrics.get(verdict.criterion) if counts else None)
    return sorted(task for task, values in seen.items() if len(values) == 1 and None not in values)
