"""Gives CI a yes or a no on one cell."""

import math
from typing import NamedTuple

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures
from trysquare.errors import Refusal
from trysquare.report import numbers
from trysquare.report.analysis import Analysis, require_runs
from trysquare.report.finding import drift_sentence, evidence, lacking
from trysquare.report.planning import design_size
from trysquare.report.spend_reach import spend_reach
from trysquare.report.text import quoted
from trysquare.spec.model import Experiment
from trysquare.stats.baseline import Design
from trysquare.stats.boundaries import MAIN_SHARE
from trysquare.stats.claims import counts, price_ratio, worst_ratio
from trysquare.stats.gaps import Gap
from trysquare.stats.sample import PRICE
from trysquare.stats.shortfall import MOST_TIMES, design_needed, times_needed


class Decision(NamedTuple):
    passed: bool
    why: str


def decide(
    experiment: Experiment, measures: Measures, archive: Archive, cell: str, max_ratio: float | None = None
) -> Decision:
    """Decide on the criterion, and on the cell's price if `max_ratio` or the scenario limits it."""
    require_runs(measures, archive)
    analysis = Analysis(experiment, measures, archive)
    _require_a_question(analysis, cell)
    verdict, name = analysis.verdict, quoted(cell)
    if not (gap := next((gap for gap in analysis.on_criterion if gap.cell == cell), None)):
        return Decision(False, f"{name} cannot be compared: one side has no usable {verdict.criterion}.")
    if analysis.drift(cell):
        return Decision(False, drift_sentence(analysis, [cell]))
    if gap.withheld:
        return Decision(
            False,
            f"{name} cannot be compared: the validity filter keeps {analysis.share(cell, cell)}, "
            f"against {analysis.share(cell, verdict.reference)}.",
        )
    parts = [
        _is_better(analysis, gap) if verdict.margin is None else _is_within(analysis, gap, verdict.margin)
    ]
    if most := max_ratio or verdict.max_cost_ratio:
        parts.append(_is_cheaper(analysis, cell, most))
    return Decision(all(part.passed for part in parts), " ".join(part.why for part in parts))


def _is_better(analysis: Analysis, gap: Gap) -> Decision:
    way = analysis.standing(gap) if gap.established else "not shown to be better"
    why = f"{quoted(gap.cell)} is {way} {_against(analysis, gap)}"
    if not gap.established:
        why += f" Nor is it shown to be worse. {to_settle(analysis, gap, 0)}"
    return Decision(way == "better", why)


def _is_within(analysis: Analysis, gap: Gap, margin: float) -> Decision:
    verdict, name, amount = analysis.verdict, quoted(gap.cell), numbers.amount(margin, gap.kind)
    if gap.kind == "rate" and margin >= 1:
        raise Refusal(
            f"{analysis.experiment.file}: [verdict] margin is {margin:g}, and {verdict.criterion} is a rate. "
            "Give it as a fraction: 0.1 for 10 points."
        )
    loss, limit = analysis.worst_loss(gap), margin if verdict.better == "lower" else -margin
    if math.isinf(loss):
        bound = f"There are too few {'tasks' if _takes_tasks(analysis) else 'runs'} to bound the loss."
    else:
        size = numbers.amount(abs(loss), gap.kind)
        bound = f"It could be up to {size} worse." if loss >= 0 else f"It is at least {size} better."
    against = _against(analysis, gap)
    if loss < margin:
        return Decision(True, f"{name} is no more than {amount} worse {against} {bound}")
    is_worse = analysis.standing(gap) == "worse"
    if is_worse and not gap.low <= limit <= gap.high and abs(gap.gap) > margin:
        return Decision(False, f"{name} is more than {amount} worse {against}")
    state = "It is worse, though perhaps by less." if is_worse else "It is not shown to be worse."
    state += f" That it is within the margin is not yet shown. {to_settle(analysis, gap, limit)}"
    return Decision(False, f"{name} may be more than {amount} worse {against} {bound} {state}")


def _is_cheaper(analysis: Analysis, cell: str, most: float) -> Decision:
    if not (gap := price_ratio(analysis.means, cell)):
        return Decision(False, "No saving can be shown, since not every run of the two cells has a price.")
    worst = worst_ratio(analysis.behind(cell), gap, analysis.standard(gap.repetitions))
    limit = numbers.difference(most, "ratio")
    seen = f"It costs {numbers.gap_text(gap)} of the reference (95% interval: {numbers.interval_text(gap)})"
    if worst < most:
        return Decision(True, f"{seen}, which is shown to be below {limit}. {spend_reach(analysis)}")
    if gap.low > most:
        return Decision(False, f"{seen}, which is above {limit}.")
    return Decision(
        False,
        f"{seen}, which is not yet shown to be below {limit}. {to_settle(analysis, gap, math.log(most))}",
    )


def _against(analysis: Analysis, gap: Gap) -> str:
    verdict = analysis.verdict
    where = f"on {verdict.criterion}{analysis.on_these_tasks}"
    return f"than {quoted(verdict.reference)} {where}: {evidence(analysis, gap)}."


def _takes_tasks(analysis: Analysis) -> bool:
    return analysis.over == "similar_tasks"


def to_settle(analysis: Analysis, gap: Gap, limit: float) -> str:
    """Say about how many more runs of the two cells would put the interval on one side of the limit."""
    sample, is_price = analysis.behind(gap.cell), gap.kind == "ratio"
    assert sample.criterion
    ways = counts(sample, gap.cell, PRICE if is_price else sample.criterion)
    last = analysis.standard(analysis.experiment.repetitions)
    level = last.boundary(MAIN_SHARE if is_price else 1).level
    sign = -1 if is_price or analysis.verdict.better == "lower" else 1
    good = [sign * (sides.gap - limit) > 0 for sides in ways]
    if any(good) and not all(good):
        return "The answer turns on the runs that were left out, so more runs are unlikely to settle it."
    times = [times_needed(sides, level, limit) for sides in ways]
    if None in times:
        return f"If the gap stays as it is, even {MOST_TIMES} times the runs would not settle it."
    design = Design.of(analysis.experiment)
    # Looks are frozen, so no run can be added, and a larger matrix has other looks.
    can_play = design.looks and (design.these_tasks or (design.margin and not design.tasks))
    if can_play and all(good) and not is_price and (enough := design_needed(design, ways)):
        return (
            f"If the gap stays as it is, a new matrix with {design_size(enough)} would settle it, "
            f"in its favour. That is at most {enough.runs:,} runs."
        )
    runs = sample.valid.size(gap.cell) + sample.valid.size(analysis.verdict.reference)
    more = max(2, int(float(f"{math.ceil(runs * (max(filter(None, times)) - 1)):.2g}")))
    return (
        f"If the gap stays as it is, about {more:,} more runs{' on new tasks' * _takes_tasks(analysis)} "
        f"would settle it, {'in its favour' if all(good) else 'against it'}."
    )


def _require_a_question(analysis: Analysis, cell: str) -> None:
    verdict = analysis.verdict
    if verdict.sections:
        raise Refusal(
            f"{analysis.experiment.file} weighs sections, and compares no cell. "
            "Gate on the scenario that `trysquare ablate` wrote for the trimmed file."
        )
    analysis.require_cell(cell, "to gate on")
    if cell == verdict.reference:
        raise Refusal(f"{cell!r} is the reference. Give --cell the cell to compare with it.")
    if not verdict.better:
        raise Refusal(
            f"{analysis.experiment.file}: a gate must know which way {verdict.criterion} is better. "
            'Add better = "higher" or better = "lower" to [verdict].'
        )
    if cell in analysis.measures.stale:
        raise Refusal(
            f"{analysis.experiment.file} no longer declares {cell!r}. Declare it, or gate on another."
        )
    for name in (cell, verdict.reference):
        if name in analysis.changed:
            raise Refusal(
                f"CHANGED: the runs of {name!r} were made with other inputs than the scenario now gives it. "
                "Measure it again with `trysquare run --overwrite CELL`, then gate."
            )
    if not analysis.measures.complete:
        absent = lacking(analysis.measures)
        raise Refusal(" ".join(["The matrix is incomplete.", *absent, "`trysquare run` finishes it."]))
