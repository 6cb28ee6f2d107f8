"""Estimates what a design is likely to show, from its typical result. It follows `power` without numpy."""

import math
from itertools import count
from statistics import NormalDist

from trysquare.plan.resting import quiet_runs
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import (
    FEWEST_NUMBERS,
    FEWEST_RUNS,
    FEWEST_TASKS,
    MAIN_SHARE,
    critical,
    student_critical,
)
from trysquare.stats.relabelling import Relabelled, log_ways
from trysquare.stats.score_intervals import tango, wilson

LIKELY = 0.8
_NORMAL = NormalDist()


def fewest(design: Design, baseline: Baseline) -> int:
    """Return the fewest tasks, or runs a side, at which the plainest result is claimed."""
    level = design.stages[-1].level
    if design.these_tasks:
        return next(runs for runs in count(1) if _plainest(design.tasks, runs).p < level)
    if design.tasks:
        return next(tasks for tasks in count(1) if 2 / 2**tasks < level)
    ways = (lambda runs: math.comb(2 * runs, runs)) if baseline.rate is None else (lambda runs: 4**runs)
    return next(runs for runs in count(FEWEST_RUNS) if 2 / ways(runs) < level)


def is_hopeless(design: Design, baseline: Baseline) -> bool:
    """Say whether no gap can be claimed, however large."""
    return (design.tasks if design.counts_tasks else _runs(design, baseline)) < fewest(design, baseline)


def cannot_pass(design: Design, baseline: Baseline) -> bool:
    """Say whether the margin is out of reach even if the two cells tie in every run."""
    assert design.margin
    perfect = baseline._replace(spread=0) if baseline.rate is None else baseline._replace(rate=1)
    stages = design.stages
    ends = [look.repetitions for look in stages]
    # Every task of such a tie rests, and a look may give the cell up before a later one would pass it.
    for look, made in zip(stages, quiet_runs(ends) if design.tasks else ends, strict=True):
        worst, _ = _tie(design, perfect, look.level, baseline.count(made * design.pooled))
        if why := look.on_margin(0, worst, abs(design.margin)):
            return why == "futile"
    return True


def chance_to_pass(design: Design, baseline: Baseline) -> float:
    """Return about how often a cell that equals the reference is shown to be within the margin."""
    assert design.margin
    worst, error = _tie(design, baseline, design.stages[-1].level, _worth(design, baseline))
    if (hopeless := cannot_pass(design, baseline)) or not error:
        return float(not hopeless)
    # Early looks give a pass more chances than the last look alone.
    return _NORMAL.cdf((abs(design.margin) - worst) / error + 0.1 * bool(design.tasks and design.looks))


def smallest_saving(design: Design, baseline: Baseline, spread: float) -> float | None:
    """Return the smallest share of the main cost whose saving is likely to be claimed, if any can be."""
    if is_hopeless(design, baseline._replace(rate=None)):
        return None
    level, runs = design.standard(design.repetitions).boundary(MAIN_SHARE).level, _runs(design, baseline)
    pairs = runs * (design.tasks or 1)
    freedom = design.tasks - 1 if design.counts_tasks else 2 * pairs - (design.tasks or 1) - 1
    scores = student_critical(level, max(1, freedom)) + _NORMAL.inv_cdf(LIKELY)
    return 1 - math.exp(-scores * spread * math.sqrt(2 / pairs))


def _runs(design: Design, baseline: Baseline) -> int:
    """Return how many runs count on one side of one task."""
    return baseline.count(design.repetitions * design.pooled)


def _worth(design: Design, baseline: Baseline) -> float:
    """Return what those runs are worth when the tasks whose first runs all agree are run less often."""
    runs, rate = _runs(design, baseline), baseline.rate
    if not (design.these_tasks and design.looks) or rate is None:
        return runs
    size, seen = 1 / baseline.likeness - 1, 2 * design.looks[0]
    quiet = sum(math.prod((side * size + n) / (size + n) for n in range(seen)) for side in (rate, 1 - rate))
    return 1 / (quiet / baseline.count(quiet_runs(design.looks)[-1]) + (1 - quiet) / runs)


def _plainest(tasks: int, runs: int) -> Relabelled:
    """Return the result in which one side passes every run and the other none."""
    return Relabelled(1, 1 / (tasks * (2 * runs - 1)), 1 / (tasks * runs), tasks * log_ways(runs, runs))


def _tie(design: Design, baseline: Baseline, level: float, runs: float) -> tuple[float, float]:
    """Return the worst loss that a typical tie leaves open, and the standard error of its gap."""
    tasks, rate = design.tasks, baseline.rate
    pairs = runs * (tasks or 1)
    own = baseline.spread**2 if rate is None else rate * (1 - rate) * (1 - baseline.likeness * bool(tasks))
    error = math.sqrt(2 * own / pairs)
    needed = FEWEST_TASKS if design.counts_tasks else FEWEST_NUMBERS if rate is None else FEWEST_RUNS
    if (units := tasks if design.counts_tasks else pairs) < needed:
        return math.inf, error
    if rate is None:
        return student_critical(level, round(units - 1 if tasks else 2 * units - 2)) * error, error
    if design.these_tasks:
        return tango(pairs, error**2, 0, level), error
    if tasks:
        return wilson(tasks, 2 * own / runs, 1, level), error
    return math.hypot(*(wilson(runs, own, room, level, 0.5 / runs) for room in (rate, 1 - rate))), error


def smallest_gap(design: Design, baseline: Baseline, sign: int = 1) -> float | None:
    """Return the smallest rise or fall that is likely to be claimed, or None if no possible one is."""
    if is_hopeless(design, baseline):
        return None
    runs = _runs(design, baseline)
    if baseline.rate is None:
        return sign * baseline.spread * _in_spreads(design, runs)
    effects = filter(baseline.allows, (sign * points / 100 for points in range(1, 100)))
    chance = _in_a_suite if design.tasks else _on_one_task
    return next((e for e in effects if chance(design, runs, baseline, baseline.rate, e) >= LIKELY), None)


def _critical(design: Design) -> float:
    level = design.stages[-1].level
    if design.counts_tasks:  # Few tasks tell their own scatter poorly, and have few signs to flip.
        spare = design.tasks - fewest(design, Baseline()) + 1
        return student_critical(level, design.tasks - 1) + 0.6 / spare
    # The addition stands for the real gaps that are given up at an early look.
    return critical(level) + 0.1 * bool(design.looks and not design.tasks)


def _in_spreads(design: Design, runs: int) -> float:
    scores = _critical(design) + _NORMAL.inv_cdf(LIKELY)
    if not design.tasks:  # Few runs tell their own scatter poorly, and have few relabellings.
        level, spare = design.stages[-1].level, runs - fewest(design, Baseline()) + 1
        scores += student_critical(level, 2 * runs - 3) - critical(level) + 0.5 / spare
    return scores * math.sqrt(2 / runs / (design.tasks or 1))


def _on_one_task(design: Design, runs: int, _: Baseline, rate: float, effect: float) -> float:
    """Return the power over every pair of scores for a few runs, and by the normal law for more."""
    edge, moved = _critical(design), min(1, max(0, rate + effect))
    if runs > 12:
        pooled, own = (rate + moved) * (2 - rate - moved) / 2, rate * (1 - rate) + moved * (1 - moved)
        return _NORMAL.cdf((abs(effect) * math.sqrt(runs) - edge * math.sqrt(pooled)) / math.sqrt(own))
    reference, cell = (_binomial(runs, chance) for chance in (rate, moved))
    return sum(
        first * second
        for a, first in enumerate(reference)
        for b, second in enumerate(cell)
        if (a - b) ** 2 * (2 * runs - 2) > edge**2 * (a + b) * (2 * runs - a - b)
    )


def _in_a_suite(design: Design, runs: int, baseline: Baseline, rate: float, effect: float) -> float:
    # A loss is a gain on the failures.
    rate, gain = rate if effect > 0 else 1 - rate, abs(effect)
    mended, between = gain / (1 - rate), baseline.likeness * rate * (1 - rate)
    moved = rate + gain
    within = rate * (1 - rate) + moved * (1 - moved) - between * (1 + (1 - mended) ** 2)
    if design.these_tasks:  # Relabelling takes a task's own gap for scatter, and less so with more runs.
        variance = (within / runs + (gain**2 + mended**2 * between) / (2 * runs - 1)) / design.tasks
        unlucky = gain - _NORMAL.inv_cdf(LIKELY) * math.sqrt(within / runs / design.tasks)
        result = Relabelled(max(0, unlucky), variance, 1 / (runs * design.tasks), math.inf)
        return LIKELY if result.p < design.stages[-1].level else 0
    error = math.sqrt((within / runs + mended**2 * between) / design.tasks)
    by_size = _NORMAL.cdf(gain / error - _critical(design))
    if by_size < LIKELY:
        return by_size
    # Tasks whose two sides tie say nothing, and enough must be left.
    tied = _chance_of_a_tie(min(runs, 12), rate, mended, baseline.likeness)
    too_few = sum(
        math.comb(design.tasks, left) * (1 - tied) ** left * tied ** (design.tasks - left)
        for left in range(fewest(design, baseline))
    )
    return by_size * (1 - too_few)


def _chance_of_a_tie(runs: int, rate: float, mended: float, likeness: float) -> float:
    """Return the chance that both sides have one score, on a task whose rate follows a beta law."""
    a, b = rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1)

    def log_beta(x: float, y: float) -> float:
        return math.lgamma(x) + math.lgamma(y) - math.lgamma(x + y)

    return sum(
        math.comb(runs, score) ** 2
        * (1 - mended) ** (runs - score)
        * share
        * math.exp(log_beta(a + score + own, b + 2 * (runs - score)) - log_beta(a, b))
        for score in range(runs + 1)
        for own, share in enumerate(_binomial(score, 1 - mended))
    )


def _binomial(runs: int, rate: float) -> list[float]:
    return [math.comb(runs, count) * rate**count * (1 - rate) ** (runs - count) for count in range(runs + 1)]
