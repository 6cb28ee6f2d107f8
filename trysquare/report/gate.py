"""Gives CI a yes or a no on one cell."""

import math
from typing import NamedTuple

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures
from trysquare.errors import Refusal
from trysquare.report import numbers
from trysquare.report.analysis import Analysis, require_runs
from trysquare.report.finding import drift_sentence, evidence, lacking
from trysquare.report.text import quoted
from trysquare.spec.model import Experiment
from trysquare.stats.claims import worst_loss


class Decision(NamedTuple):
    passed: bool
    why: str


def decide(experiment: Experiment, measures: Measures, archive: Archive, cell: str) -> Decision:
    require_runs(measures, archive)
    analysis = Analysis(experiment, measures, archive)
    _require_a_question(analysis, cell)
    verdict = analysis.verdict
    name, against = quoted(cell), f"than {quoted(verdict.reference)} on {verdict.criterion}"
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
    if verdict.margin is None:
        way = analysis.standing(gap) if gap.established else "not shown to be better"
        return Decision(way == "better", f"{name} is {way} {against}: {evidence(analysis, gap)}.")

    if gap.kind == "rate" and verdict.margin >= 1:
        raise Refusal(
            f"{experiment.file}: [verdict] margin is {verdict.margin:g}, and {verdict.criterion} is a rate. "
            "Give it as a fraction: 0.1 for 10 points."
        )
    loss = worst_loss(analysis.behind(cell), gap, analysis.standard(gap.repetitions))
    margin = _amount(verdict.margin, gap.kind)
    if math.isinf(loss):
        bound = f"There are too few {'tasks' if gap.tasks else 'runs'} to bound the loss"
    else:
        bound = f"At worst it is {_amount(abs(loss), gap.kind)} {'worse' if loss >= 0 else 'better'}"
    passed = loss < verdict.margin
    claim = f"is no more than {margin} worse" if passed else f"may be more than {margin} worse"
    return Decision(passed, f"{name} {claim} {against}: {evidence(analysis, gap)}. {bound}.")


def _require_a_question(analysis: Analysis, cell: str) -> None:
    verdict = analysis.verdict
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


def _amount(value: float, kind: str) -> str:
    return f"{numbers.number(100 * value)} pts" if kind == "rate" else numbers.number(value)
