"""Decides whether a cell stops at a planned look, and on which runs each cell is then compared."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from trysquare.archive.records import Row, Stop, Why
from trysquare.plan.resting import quiet_tasks, rests_in
from trysquare.spec.model import Experiment
from trysquare.stats.boundaries import MAIN_SHARE, Standard, boundaries, repeated_p
from trysquare.stats.claims import mean_gaps, on_criterion, price_ratio, worst_loss, worst_ratio
from trysquare.stats.gaps import Gap, adjusted, contrast_gaps, is_withheld
from trysquare.stats.sample import Sample


class Taken(NamedTuple):
    why: Why | None
    """This says why the cell stops, if it does."""
    quiet: list[str]
    """These tasks are run less often until the next look."""


def take(experiment: Experiment, rows: Sequence[Row], cell: str, look: int) -> Taken | None:
    """Take a look at one cell. The runs of other cells have no say.

    Return None while a run before the look has no score, so that a broken launch decides as an unbroken one.
    """
    verdict, cells = experiment.verdict, {*experiment.cells, *(row.cell for row in rows)}
    seen = seen_at(rows, verdict.reference, cell, look)
    if any(row.state != "valid" for row in seen):
        return None
    why = _why(Sample(seen, verdict), cell, Standard(len(cells), experiment.looks, look, experiment.is_suite))
    return Taken(why, [] if why else quiet_tasks(seen, verdict))


def _why(sample: Sample, cell: str, standard: Standard) -> Why | None:
    verdict, look = sample.verdict, standard.boundary()
    if not (found := on_criterion(sample, cell, standard)):
        return None
    loss = found.gap if verdict.better == "lower" else -found.gap
    if verdict.margin is None:
        why = look.on_gap(found.established, found.p)
    else:
        why = look.on_margin(loss, worst_loss(sample, cell, found, standard), verdict.margin)
    if why == "within_margin" and is_withheld(sample, [(verdict.reference, cell)]):
        return None
    passes = why == "within_margin" or (why == "established" and loss < 0)
    return None if passes and _saving_is_open(sample, cell, standard) else why


def _saving_is_open(sample: Sample, cell: str, standard: Standard) -> bool:
    """Say whether the saving that the gate asks for is not yet shown, and more runs may show it.

    Failed attempts are not counted here, since a launch that was killed has more of them.
    """
    if not (most := sample.verdict.max_cost_ratio):
        return False
    if not (gap := price_ratio(mean_gaps(sample, cell, standard), cell)):
        return False
    logs = map(math.log, (gap.gap, worst_ratio(sample, gap, standard), most))
    return standard.boundary(MAIN_SHARE).on_margin(*logs) is None


def seen_at(rows: Sequence[Row], reference: str, cell: str, look: int) -> list[Row]:
    """Return the runs that a look compares. In a round that a task rested on one side, neither counts."""
    pair = [row for row in rows if row.cell in (reference, cell) and row.repetition < look]
    own, theirs = ({(r.task, r.repetition) for r in pair if r.cell == name} for name in (cell, reference))
    both = own & theirs
    return [row for row in pair if not row.task or (row.task, row.repetition) in both]


def compared_at(sample: Sample, looks: tuple[int, ...], stops: Sequence[Stop]) -> dict[str, int]:
    """Return, for each cell, the last look that it and the reference both reached before a stop.

    The levels hold at all looks together, so they hold wherever and for whatever reason a cell stopped:
    for every measure, and against any reference.
    """
    reached = {cell: rounds(rows, looks) for cell, rows in sample.rows_of.items()}
    reached |= {stop.cell: min(stop.repetitions, reached.get(stop.cell, 0)) for stop in stops}
    reference = reached.pop(sample.verdict.reference)
    return {
        cell: max(passed)
        for cell, runs in reached.items()
        if (passed := [look for look in looks if look <= min(runs, reference)])
    }


def rounds(rows: Sequence[Row], looks: tuple[int, ...]) -> int:
    """Return how far one cell's runs go: in a suite, to the first round that a task should have had."""
    if not (tasks := {row.task for row in rows if row.task}):
        return len(rows)
    made = {(row.task, row.repetition) for row in rows}
    for start, end in pairwise((0, *looks)):
        for repetition in range(start, end):
            if not rests_in(repetition, start) and any((task, repetition) not in made for task in tasks):
                return repetition
    return looks[-1]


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
