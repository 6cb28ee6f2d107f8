"""What a design can find, for the plan. No numpy or pandas: a dry run prints it."""

from contextlib import suppress
from typing import NamedTuple

from trysquare.archive.folder import Archive
from trysquare.archive.records import Row
from trysquare.errors import Refusal
from trysquare.measuring.plan import Plan
from trysquare.report.text import counted
from trysquare.spec.model import Experiment
from trysquare.stats.baseline import Baseline, Design, estimate
from trysquare.stats.boundaries import FEWEST_RUNS, FEWEST_TASKS
from trysquare.stats.detectable_effect import LIKELY, is_hopeless, smallest_gap

ASSUMED_RATE = 0.5


class Pilot(NamedTuple):
    archive: Archive
    rows: list[Row]
    baseline: Baseline | None


def pilot(experiment: Experiment, archives: list[Archive]) -> Pilot | None:
    """The archive with the most runs of the reference that tell how the criterion behaves."""
    found = []
    for archive in archives:
        # measures.json is derived: one that is absent or damaged must not stop the launch that rewrites it.
        with suppress(Refusal):
            if rows := archive.read_rows():
                found.append(Pilot(archive, rows, estimate(rows, experiment.verdict)))
    return max(found, key=lambda one: one.baseline.runs if one.baseline else 0, default=None)


def is_a_rate(experiment: Experiment, rows: list[Row]) -> bool | None:
    """None when only a run can tell, as with a script's metric."""
    criterion = experiment.verdict.criterion
    for row in rows:
        if (value := row.metrics.get(criterion)) is not None:
            return isinstance(value, bool)
    if any(v.mode == "checks" and criterion in v.metrics for v in experiment.validators):
        return criterion != "lines_changed"
    return None


def reach_line(plan: Plan) -> str:
    """Empty when nothing is to be launched."""
    experiment, design = plan.experiment, Design.of(plan.experiment)
    if not plan.pending:
        return ""
    if len(experiment.cells) < 2:
        return "! This design can establish nothing: it has one cell. Add a cell to compare with it."
    if is_hopeless(design, Baseline()):
        return f"! This design can establish nothing: {hopeless(design)}"
    known = pilot(experiment, [plan.archive, *plan.archive.smaller_matrices()])
    if known and (baseline := known.baseline):
        source = f"from {counted(baseline.runs, 'archived run')}"
        found = f"{_gaps(design, baseline)}, {source}"
    else:
        kind = is_a_rate(experiment, known.rows if known else [])
        rate = f"{_gaps(design, Baseline(ASSUMED_RATE))} (assumed)"
        number = f"{smallest_gap(design, Baseline()):.2g} standard deviations"
        found = {True: rate, False: number, None: f"{rate}, or for a number {number}"}[kind]
    return f"  power      smallest gap found about {LIKELY:.0%} of the time: {found}; see `trysquare power`"


def hopeless(design: Design) -> str:
    if design.tasks:
        return f"a star takes at least {FEWEST_TASKS} tasks, and the suite has {design.tasks}."
    return f"a star takes at least {FEWEST_RUNS} repetitions that count."


def _gaps(design: Design, baseline: Baseline) -> str:
    up, down = (smallest_gap(design, baseline, sign) for sign in (1, -1))
    if baseline.rate is None:
        return f"±{float(f'{up:.2g}'):,g}" if up else "no gap is large enough"
    sizes = " or ".join(f"{100 * gap:+.0f}" for gap in (up, down) if gap)
    text = f"{sizes} pts" if sizes else "no gap is large enough"
    text += "" if bool(up) == bool(down) else f" (no {'fall' if up else 'rise'} is large enough)"
    return f"{text} on a reference at {baseline.rate:.0%}"
