"""Planned looks: whether a cell stops, and the gaps of a matrix whose cells did."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from trysquare.archive.records import Row, Stop
from trysquare.spec.model import Experiment
from trysquare.stats.boundaries import Look, boundaries, repeated_p
from trysquare.stats.gaps import Gap, adjusted, contrast_gaps
from trysquare.stats.rule import Evidence
from trysquare.stats.sample import Sample

Why = Literal["established", "futile"]


def decide(found: Gap | Evidence, look: Look) -> Why | None:
    """`found` is the criterion's gap at this look's level, with `p` not adjusted."""
    return "established" if found.established else "futile" if found.p > look.futile else None


def verdict_at(experiment: Experiment, rows: Sequence[Row], cell: str, look: int) -> Why | None:
    """Why the cell stops at this look, if it does. Only its own runs and the reference's have a say."""
    pair, boundary = (experiment.verdict.reference, cell), boundaries(experiment.looks)[look]
    sample = Sample([row for row in rows if row.cell in pair and row.repetition < look], experiment.verdict)
    found = contrast_gaps(sample, cell, [pair], list(filter(None, [sample.criterion])), boundary.level)
    return decide(found[0], boundary) if found else None


def ends(sample: Sample, looks: tuple[int, ...], stops: Sequence[Stop]) -> dict[str, int]:
    """The last look that each cell reached, or 0. Runs past it are covered by no boundary."""
    runs = Counter(row.cell for row in sample.rows)
    stopped = {stop.cell: stop.repetitions for stop in stops}
    return {
        cell: max((look for look in looks if look <= min(count, stopped.get(cell, count))), default=0)
        for cell, count in runs.items()
    }


def gaps(sample: Sample, looks: tuple[int, ...], stops: Sequence[Stop]) -> list[Gap]:
    """Each pair at the earlier of its two ends.

    Repeated intervals hold at all looks together, so they hold wherever and for whatever reason a cell
    stopped: for every measure, and against any reference.
    """
    reference, end, found = sample.verdict.reference, ends(sample, looks, stops), []
    for cell in sample.cells:
        if cell != reference and (look := min(end[cell], end[reference])):
            seen, level = sample.first(look), boundaries(looks)[look].level
            found += [
                replace(gap, p=repeated_p(looks, look, gap.p), repetitions=look)
                for gap in contrast_gaps(
                    seen, cell, [(reference, cell)], [*seen.costs, *seen.outcomes], level
                )
            ]
    return adjusted(found)
