"""Words the plan's line on what a design can find. A dry run prints it, so this loads no numpy or pandas."""

from contextlib import suppress
from typing import NamedTuple

from trysquare.archive.folder import Archive
from trysquare.archive.records import Row
from trysquare.errors import Refusal
from trysquare.plan.plan import Plan
from trysquare.spec.model import Experiment
from trysquare.stats.baseline import Baseline, Design, estimate
from trysquare.stats.detectable_effect import LIKELY, fewest, is_hopeless, smallest_gap
from trysquare.wording import counted

ASSUMED_RATE = 0.5


class Pilot(NamedTuple):
    archive: Archive
    rows: list[Row]
    baseline: Baseline | None


def pilot(experiment: Experiment, archives: list[Archive]) -> Pilot | None:
    """Return the archive with the most runs of the reference that tell how the criterion behaves."""
    found = []
    for archive in archives:
        # measures.json is derived: one that is absent or damaged must not stop the launch that rewrites it.
        with suppress(Refusal):
            if rows := archive.read_rows():
                found.append(Pilot(archive, rows, estimate(rows, experiment.verdict)))
    return max(found, key=lambda one: one.baseline.runs if one.baseline else 0, default=None)


def is_a_rate(experiment: Experiment, rows: list[Row]) -> bool | None:
    """Say whether the criterion is a rate, or None if only a run can tell, as with a script's metric."""
    criterion = experiment.verdict.criterion
    for row in rows:
        if (value := row.metrics.get(criterion)) is not None:
            return isinstance(value, bool)
    if any(v.mode == "checks" and criterion in v.metrics for v in experiment.validators):
        return criterion != "lines_changed"
    return None


def reach_line(plan: Plan) -> str:
    """Say what size of gap this design is likely to find, or nothing if no run is to be launched."""
    experiment, design = plan.experiment, Design.of(plan.experiment)
    if not plan.pending:
        return ""
    if len(experiment.cells) < 2:
        return "! This design can establish nothing: it has one cell. Add a cell to compare with it."
    known = pilot(experiment, [plan.archive, *plan.archive.smaller_matrices()])
    is_rate = is_a_rate(experiment, known.rows if known else [])
    baseline = (known and known.baseline) or Baseline(None if is_rate is False else ASSUMED_RATE)
    if is_hopeless(design, baseline):
        return hopeless(design, baseline)
    source = f"from {counted(baseline.runs, 'archived run')}" if baseline.runs else "assumed"
    found = _likely(design, baseline, source)
    if is_rate is None and (spreads := smallest_gap(design, Baseline())):
        found += f" For a number it takes {spreads:.2g} standard deviations."
    return f"  power      {found} See `trysquare power`."


def hopeless(design: Design, baseline: Baseline) -> str:
    """Warn that the design is too small for any claim."""
    needed = f"tasks, and the suite has {design.tasks}" if design.tasks else "repetitions that count"
    return (
        f"! This design can establish nothing: with {counted(design.cells, 'cell')}, a claim takes at least "
        f"{fewest(design, baseline)} {needed}."
    )


def _likely(design: Design, baseline: Baseline, source: str) -> str:
    often = f"would be found about {LIKELY:.0%} of the time"
    if baseline.rate is None:
        unit = f"({source})" if baseline.runs else "standard deviations"
        return f"A gap of {float(f'{smallest_gap(design, baseline):.2g}'):,g} {unit} {often}."
    start = f"With the reference at {baseline.rate:.0%} ({source}),"
    if sizes := _sizes(design, baseline):
        return f"{start} a gap of {sizes} points {often}."
    unit, size = ("tasks", design.tasks) if design.tasks else ("runs a side", design.repetitions)
    missed = f"{start} even a large difference would probably be missed with {size} {unit}."
    for more in (2 * size, 4 * size, 8 * size):
        larger = design._replace(tasks=more) if design.tasks else design._replace(repetitions=more, looks=())
        if sizes := _sizes(larger, baseline):
            return f"{missed} {more} would find one of {sizes} points."
    return missed


def _sizes(design: Design, baseline: Baseline) -> str:
    return " or ".join(
        f"{100 * gap:+.0f}" for sign in (1, -1) if (gap := smallest_gap(design, baseline, sign))
    )
