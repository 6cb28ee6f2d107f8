"""How often the finding is wrong: `uv run python benchmarks/claims.py [TRIALS_CSV]`.

Seeded, simulated runs go through the code that makes the report's claims. With the path of a table of real
trials (columns task, system, passed, tokens_in, tokens_out, seconds), it measures instead how often a suite's
intervals hold what the report says that they are about. It exits 1 when a target is missed.
"""

import sys
from itertools import combinations, product

import numpy as np
import pandas as pd
from msgspec.structs import replace

from trysquare.archive.records import Row, Usage
from trysquare.spec.model import Verdict
from trysquare.stats.boundaries import Standard
from trysquare.stats.claims import mean_gaps
from trysquare.stats.levels import costs
from trysquare.stats.sample import Sample

VERDICT = Verdict("tests", "0", better="higher")
DESIGNS = ((0, 10), (0, 40), (12, 3), (30, 1))  # Tasks, or 0 for a single task, and repetitions.
CLAIMS = ("similar_tasks", "these_tasks")
CASES = [(d, claim) for d in DESIGNS for claim in CLAIMS[: 1 + bool(d[0])]]
FIELDS = {  # What each column of the real trials is in a row.
    "passed": lambda value: {"metrics": {"tests": bool(value)}},
    "tokens_in": lambda value: {"usage": Usage(int(value))},
    "tokens_out": lambda value: {"usage": Usage(0, 0, 0, int(value))},
    "seconds": lambda value: {"duration": value},
}
MEASURES = dict(zip(FIELDS, ("tests", "in", "out", "duration"), strict=True))
SPREAD = 0.54  # Of the logarithm of a run's tokens within one task, as in the real trials.


def gaps(rows, claim="similar_tasks"):
    sample = Sample(rows, replace(VERDICT, claim=claim))
    return [gap for cell in sample.cells[1:] for gap in mean_gaps(sample, cell, Standard(len(sample.cells)))]


def matrix(
    chance, cells, tasks, repetitions, *, saving=0, sizes=1.0, spread=SPREAD, spikes=0.05, number=False
):
    """Make runs whose tasks differ in ease and by `sizes` in cost. A share of runs take ten times as much."""
    shape = (cells, tasks or 1, repetitions)
    ease = chance.beta(0.8, 0.8, (tasks, 1)) if tasks else chance.uniform(0.2, 0.8)
    scores = chance.lognormal(ease, 1, shape) if number else chance.random(shape) < ease
    work = chance.lognormal(chance.normal(0, sizes, (tasks or 1, 1)), spread, shape)
    work *= np.where(chance.random(shape) < spikes, 10, 1)
    work[1:] *= 1 - saving
    parts = work[..., None] * chance.lognormal(0, 0.2, (*shape, 3))
    rows = []
    for cell, task, repetition in np.ndindex(shape):
        size, (out, turns, time) = float(work[cell, task, repetition]), parts[cell, task, repetition].tolist()
        rows.append(
            Row(
                cell=str(cell),
                task=str(task) if tasks else None,
                repetition=repetition,
                usage=Usage(int(1e5 * size), 0, 0, int(3e3 * out), 1 + int(9 * turns), 0, size),
                duration=60 * time,
                metrics={"tests": scores[cell, task, repetition].item()},
            )
        )
    return rows


def false_claims(trials, cells, tasks, repetitions, number=False, claim="similar_tasks"):
    """Return the shares of matrices of equal cells that get a claim on the criterion, and one on spend."""
    chance, found = np.random.default_rng([cells, tasks, repetitions]), []
    for _ in range(trials):
        rows = matrix(chance, cells, tasks, repetitions, number=number)
        claimed = {gap.measure for gap in gaps(rows, claim) if gap.established}
        found.append(("tests" in claimed, bool(claimed - {"tests"})))
    return np.mean(found, axis=0)


def savings_claimed(trials, claim="similar_tasks", **world):
    """Return how often a true saving of 40% over 12 tasks x 3 is claimed in money."""
    chance = np.random.default_rng(1)
    found = (gaps(matrix(chance, 2, 12, 3, saving=0.4, spikes=0, **world), claim) for _ in range(trials))
    return np.mean([any(g.established and g.measure == "cost" and g.gap < 1 for g in own) for own in found])


def suites(table, column, trials, tasks, repetitions):
    """Yield suites drawn from two agents' trials: the rows, the tasks, and each side's trials by task.

    A cost is compared where it was reported, as in a report. The pairs of agents take turns.
    """
    known = table if column == "passed" else table[table[column] > 0]
    runs = {
        system: {task: one.to_numpy(float) for task, one in own.groupby("task")[column]}
        for system, own in known.groupby("system")
    }
    chance, pairs = np.random.default_rng([tasks, repetitions]), list(combinations(runs.values(), 2))
    for trial in range(trials):
        pair = pairs[trial % len(pairs)]
        shared = sorted(pair[0].keys() & pair[1].keys())
        sides, drawn = [[side[task] for task in shared] for side in pair], chance.choice(len(shared), tasks)
        rows = [
            Row(cell=str(cell), task=str(n), **FIELDS[column](value))
            for n, task in enumerate(drawn)
            for cell, side in enumerate(sides)
            for value in chance.choice(side[task], repetitions).tolist()
        ]
        yield rows, drawn, sides


def coverage(table, column, trials, tasks, repetitions):
    """Return, for each claim, how often the gap's interval holds the truth that it is about.

    For a cost, two truths follow that it is not about: with unseen costlier runs, and over all the tasks too.
    """
    found = []
    for rows, drawn, sides in suites(table, column, trials, tasks, repetitions):
        over = {"these_tasks": drawn, "similar_tasks": range(len(sides[0]))}
        for claim in CLAIMS:
            sample = Sample(rows, replace(VERDICT, claim=claim))
            [gap] = [gap for gap in mean_gaps(sample, "1", Standard()) if gap.measure == MEASURES[column]]
            costliest = sample.valid.runs[gap.measure].max() if gap.kind == "ratio" else np.inf
            for reach, most in ((gap.over, costliest), (gap.over, np.inf), ("similar_tasks", np.inf)):
                means = [np.mean([side[task].clip(0, most).mean() for task in over[reach]]) for side in sides]
                truth = means[1] / means[0] if gap.kind == "ratio" else means[1] - means[0]
                found.append(gap.low <= truth <= gap.high)
    return np.reshape(found, (trials, len(CLAIMS), -1)).mean(axis=0)


def typical_coverage(table, column, trials, tasks, repetitions):
    """Return how often the interval of a cell's typical run holds the median of all the tasks' medians."""
    return np.mean(
        [
            cost.low <= np.median([np.median(own) for own in sides[int(cost.cell)]]) <= cost.high
            for rows, _, sides in suites(table, column, trials, tasks, repetitions)
            for cost in costs(Sample(rows, VERDICT))
            if cost.measure == MEASURES[column]
        ]
    )


def simulated():
    for cells, trials in ((2, 2000), (6, 1000), (24, 300)):
        for (tasks, repetitions), claim in CASES:
            number = (tasks, repetitions) in DESIGNS[1:3]
            criterion, spend = false_claims(trials, cells, tasks, repetitions, number, claim)
            name = f"{cells} equal cells, {tasks or 1} x {repetitions}, a {'number' if number else 'rate'}"
            name += ", these tasks" * (claim == "these_tasks")
            yield name, f"criterion {criterion:.1%}, spend {spend:.1%}", max(criterion, spend) <= 0.05
    for spread, sizes in ((0.3, 1.0), (SPREAD, 0.5), (SPREAD, 1.0)):
        shares = [savings_claimed(500, claim, spread=spread, sizes=sizes) for claim in CLAIMS]
        figure = "claimed {:.0%}; these tasks {:.0%}".format(*shares)
        yield f"a 40% saving, runs vary by {spread}, tasks by {sizes}", figure, shares[0] >= 0.75


def real(path, trials=780):
    table = pd.read_csv(path)
    for column, tasks, repetitions in product(FIELDS, (10, 20, 30), (1, 3, 5)):
        name = f"{column}, {tasks} tasks x {repetitions}"
        for claim, shares in zip(CLAIMS, coverage(table, column, trials, tasks, repetitions), strict=True):
            beyond = " (costlier runs {:.1%}, all tasks {:.1%})".format(*shares[1:]) * (column != "passed")
            yield f"{name}, {claim}", f"covered {shares[0]:.1%}{beyond}", shares[0] >= 0.93
        if column != "passed":
            share = typical_coverage(table, column, trials, tasks, repetitions)
            yield f"{name}, the typical run", f"covered {share:.1%}", share >= 0.93


def main(paths):
    missed = False
    for name, figure, holds in real(*paths) if paths else simulated():
        missed |= not holds
        print(f"{name:<50}{figure:<56}{'ok' if holds else 'MISSED'}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
