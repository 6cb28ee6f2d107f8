"""Words the plan's line on what a design can find. A dry run prints it, so this loads no numpy or pandas."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from trysquare.archive.folder import Archive
from trysquare.archive.records import Row
from trysquare.errors import Refusal
from trysquare.plan.plan import Plan
from trysquare.spec.model import Experiment
from trysquare.stats.baseline import USUAL_COST_SPREAD, Baseline, Design, cost_spread, estimate
from trysquare.stats.detectable_effect import (
    LIKELY,
    cannot_pass,
    chance_to_pass,
    fewest,
    is_hopeless,
    smallest_gap,
    smallest_saving,
)
from trysquare.wording import counted

ASSUMED_RATE = 0.5
_OTHER_CLAIM = ' With [verdict] claim = "these_tasks", repetitions count too.'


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


def reach_line(plan: Plan, price: float | None = None) -> str:
    """Say what this design is likely to show, or nothing if no run is to be launched.

    `price` is what one run is expected to cost, in dollars.
    """
    experiment, design = plan.experiment, Design.of(plan.experiment)
    if not plan.pending:
        return ""
    if len(experiment.cells) < 2:
        return "! This design can establish nothing: it has one cell. Add a cell to compare with it."
    known = pilot(experiment, [plan.archive, *plan.archive.smaller_matrices()])
    is_rate = is_a_rate(experiment, known.rows if known else [])
    # A margin of 1 or more can only be meant for a number.
    is_number = is_rate is False or (is_rate is None and abs(design.margin or 0) >= 1)
    baseline = (known and known.baseline) or Baseline(None if is_number else ASSUMED_RATE)
    if warning := warning_on(design, baseline):
        return warning + " That is, if the criterion is a rate." * bool(design.margin and is_rate is None)
    source = f"from {counted(baseline.runs, 'archived run')}" if baseline.runs else "assumed"
    found = _to_pass(design, baseline, source, price) if design.margin else _likely(design, baseline, source)
    if is_rate is None and not design.margin and (spreads := smallest_gap(design, Baseline())):
        found += f" For a number it takes {spreads:.2g} standard deviations."
    lines = [f"  power      {found} See `trysquare power`."]
    if all(experiment.inputs(run).usage for run in plan.pending[: design.cells]):
        spread, source = known_cost_spread(experiment, known)
        if saving := smallest_saving(design, baseline, spread):
            cheaper = f"A cell that is at least {saving:.0%} cheaper would probably be shown to be cheaper"
            lines.append(f"  saving     {cheaper} ({source}).")
    return "\n".join(lines)


def known_cost_spread(experiment: Experiment, known: Pilot | None) -> tuple[float, str]:
    """Return how much a run's cost varies within its task, with words on where that comes from."""
    seen = cost_spread(known.rows, experiment.verdict.reference) if known else None
    spread = seen or USUAL_COST_SPREAD
    return spread, f"costs vary by {spread:.0%} within a task, {'as archived' if seen else 'assumed'}"


def warning_on(design: Design, baseline: Baseline) -> str:
    """Warn if the design cannot answer its own question, whatever the runs show."""
    if design.margin:
        return _out_of_reach(design, baseline)
    if not is_hopeless(design, baseline):
        return ""
    needed = f"tasks, and the suite has {design.tasks}" if design.counts_tasks else "repetitions that count"
    compared = counted(design.sections, "section") if design.sections else counted(design.cells, "cell")
    least = fewest(design, baseline)
    return (
        f"! This design can establish nothing: with {compared}, a claim takes at least "
        f"{least if design.counts_tasks else math.ceil(least / design.pooled)} {needed}."
    )


def _out_of_reach(design: Design, baseline: Baseline) -> str:
    assert design.margin
    if baseline.rate is not None and abs(design.margin) >= 1:
        return "! The gate will refuse this margin, since the criterion is a rate. Give 0.1 for 10 points."
    if not cannot_pass(design, baseline):
        return ""
    size = design_size(design._replace(looks=()))
    text = f"! An equal cell cannot pass the margin with {size}; only a better one can."
    if enough := _enough(design, lambda larger: not cannot_pass(larger, baseline)):
        text += f" A tie in every run takes {design_size(enough)}, and runs that vary take more."
    return text + _OTHER_CLAIM * design.counts_tasks


def _to_pass(design: Design, baseline: Baseline, source: str, price: float | None) -> str:
    if baseline.rate is None and not baseline.runs:
        return "Whether an equal cell would pass the margin depends on how much the criterion varies."
    chance = chance_to_pass(design, baseline)
    start = (
        f"a spread of {baseline.spread:.3g}"
        if baseline.rate is None
        else f"the reference at {baseline.rate:.0%}"
    )
    often = (
        f"about {5 * round(20 * chance)}%"
        if 0.05 < chance < 0.95
        else "over 95%"
        if chance > 0.5
        else "under 5%"
    )
    text = f"With {start} ({source}), an equal cell would pass the margin {often} of the time."
    is_unlikely = chance < LIKELY - 0.025
    if is_unlikely and (enough := _enough(design, lambda one: chance_to_pass(one, baseline) >= LIKELY)):
        money = f", about ${enough.runs * price:,.2f}" if price else ""
        text += f" For {LIKELY:.0%} it takes {design_size(enough)}: {counted(enough.runs, 'run')}{money}."
    return text


def _enough(design: Design, works: Callable[[Design], bool]) -> Design | None:
    """Return the next larger design that works. Each is first tried without looks, which is far quicker."""
    return next((one for one in design.larger() if works(one._replace(looks=())) and works(one)), None)


def design_size(design: Design) -> str:
    """Name a design as it is asked for. The size holds for these looks only."""
    if design.counts_tasks:
        return counted(design.tasks, "task")
    if not design.looks:
        return counted(design.repetitions, "repetition")
    return f"`--repetitions {design.repetitions}` (looks = {list(design.looks)})"


def _likely(design: Design, baseline: Baseline, source: str) -> str:
    often = f"would be found about {LIKELY:.0%} of the time"
    if baseline.rate is None:
        unit = f"({source})" if baseline.runs else "standard deviations"
        return f"A gap of {float(f'{smallest_gap(design, baseline):.2g}'):,g} {unit} {often}."
    start = f"With the reference at {baseline.rate:.0%} ({source}),"
    if sizes := _sizes(design, baseline):
        return f"{start} {'a section worth' if design.sections else 'a gap of'} {sizes} points {often}."
    size = design.tasks if design.counts_tasks else design.repetitions
    unit = (
        "tasks"
        if design.counts_tasks
        else "repetitions"
        if design.tasks or design.sections
        else "runs a side"
    )
    missed = f"{start} even a large difference would probably be missed with {size} {unit}."
    for more in (2 * size, 4 * size, 8 * size):
        larger = design._replace(tasks=more) if design.counts_tasks else design.repeated(more)
        if sizes := _sizes(larger, baseline):
            return f"{missed} {more} would find one of {sizes} points."
    return missed


def _sizes(design: Design, baseline: Baseline) -> str:
    return " or ".join(
        f"{100 * gap:+.0f}" for sign in (1, -1) if (gap := smallest_gap(design, baseline, sign))
    )
