"""Decides whether a cell stops at a planned look, and on which runs each cell is then compared."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from trysquare.archive.records import Row, Stop
from trysquare.spec.model import Experiment
from trysquare.stats.boundaries import Look, Standard, boundaries, repeated_p
from trysquare.stats.claims import on_criterion
from trysquare.stats.gaps import Gap, adjusted, contrast_gaps
from trysquare.stats.rule import Evidence
from trysquare.stats.sample import Sample

Why = Literal["established", "futile"]


def decide(found: Evidence, look: Look) -> Why | None:
    """Return why a cell with this evidence on the criterion stops at this look, if it does."""
    return "established" if found.established else "futile" if found.p > look.futile else None


def verdict_at(experiment: Experiment, rows: Sequence[Row], cell: str, look: int) -> Why | None:
    """Return why the cell stops at this look, if it does. The runs of other cells have no say."""
    standard = Standard(len({*experiment.cells, *(row.cell for row in rows)}), experiment.looks, look)
    pair = (experiment.verdict.reference, cell)
    sample = Sample([row for row in rows if row.cell in pair and row.repetition < look], experiment.verdict)
    found = on_criterion(sample, cell, standard)
    return decide(found, standard.boundary()) if found else None


def compared_at(sample: Sample, looks: tuple[int, ...], stops: Sequence[Stop]) -> dict[str, int]:
    """Return, for each cell, the last look that it and the reference both reached before a stop.

    The levels hold at all looks together, so they hold wherever and for whatever reason a cell stopped:
    for every measure, and against any reference.
    """
    reached = {cell: len(rows) for cell, rows in sample.rows_of.items()}
    reached |= {stop.cell: min(stop.repetitions, reached.get(stop.cell, 0)) for stop in stops}
    reference = reached.pop(sample.verdict.reference)
    return {
        cell: max(passed)
        for cell, runs in reached.items()
        if (passed := [look for look in looks if look <= min(runs, reference)])
    }


def typical_gaps(sample: Sample, looks: tuple[int, ...], compared: dict[str, int]) -> list[Gap]:
    """Return the gaps for the typical run, with each cell at the look that `compared` gives."""
    found = []
    for cell, look in compared.items():
        seen, level = sample.first(look), boundaries(looks)[look].level
        pair, measures = (sample.verdict.reference, cell), [*seen.costs, *seen.outcomes]
        found += [
            replace(gap, p=repeated_p(looks, look, gap.p), repetitions=look)
            for gap in contrast_gaps(seen, cell, [pair], measures, level)
        ]
    return adjusted(found)
