"""Gives a cell's score as the decision shows it, which agrees with the cell's gap."""

import math
from typing import NamedTuple

from trysquare.report import numbers
from trysquare.report.analysis import Analysis
from trysquare.stats.claims import counts


class Score(NamedTuple):
    text: str
    aside: str = ""
    rate: float | None = None


def cell_score(analysis: Analysis, cell: str) -> Score:
    sample, better, gaps = analysis.sample, analysis.verdict.better, analysis.on_criterion
    # Beside a single cell, the reference is given as it was compared with that one.
    pair = gaps[0].cell if len(gaps) == 1 and cell == analysis.verdict.reference else cell
    sample = analysis.behind(pair) if pair in analysis.compared else sample
    if not (measure := sample.criterion) or not len(kept := sample.kept.values(cell, measure)):
        return Score("n/a")
    left_out, ways = sample.valid.size(cell) - len(kept), counts(sample, pair, measure)
    against = bool(better and (ways or measure.kind == "rate"))
    aside = f" ({left_out} left out{', and counted against it' * against})" * bool(left_out)
    runs = len(kept) + left_out * (against and measure.kind == "rate")
    total = kept.sum() + (runs - len(kept)) * (better == "lower")
    mean = float((ways[0].cell if pair == cell else ways[0].reference).mean() if ways else total / runs)
    if measure.kind != "rate":
        return Score(numbers.number(mean), aside)
    # Each task weighs the same, so tasks with unequal runs give no plain count.
    count = f"{total:.0f}/{runs}"
    if math.isclose(mean, total / runs):
        return Score(count, aside, mean)
    return Score(f"{numbers.number(100 * mean)}%", f" (mean over tasks; {count} runs){aside}", mean)
