"""How often the finding is wrong: `uv run python benchmarks/claims.py [TRIALS_CSV]`.

Seeded, simulated runs go through the code that makes the report's claims. With the path of a table of real
trials (columns task, system, passed, tokens_in), it measures instead how often a suite's interval covers.
It exits 1 when a target is missed.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
from msgspec.structs import replace

from trysquare.archive.records import Row, Usage
from trysquare.spec.model import Verdict
from trysquare.stats.boundaries import Standard
from trysquare.stats.claims import mean_gaps
from trysquare.stats.sample import Sample

VERDICT = Verdict("tests", "0", better="higher")
DESIGNS = ((0, 10), (0, 40), (12, 3), (30, 1))  # Tasks, or 0 for a single task, and repetitions.
CASES = [(d, claim) for d in DESIGNS for claim in ("similar_tasks", "these_tasks")[: 1 + bool(d[0])]]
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


def coverage(table, trials, tasks, repetitions):
    """Return how often the intervals on passes and on tokens hold two agents' gap over all their tasks."""
    runs = {
        key: own[["passed", "tokens_in"]].to_numpy(float) for key, own in table.groupby(["system", "task"])
    }
    means = table.groupby(["system", "task"])[["passed", "tokens_in"]].mean().groupby("system").mean()
    names, pairs = table["task"].unique(), list(combinations(means.index, 2))
    chance, covered = np.random.default_rng([tasks, repetitions]), {"tests": [], "in": []}
    for trial in range(trials):
        pair = pairs[trial % len(pairs)]
        rows = [
            Row(
                cell=str(cell),
                task=str(n),
                usage=Usage(int(tokens)) if tokens > 0 else None,
                metrics={"tests": bool(passed)},
            )
            for n, task in enumerate(chance.choice(names, tasks))
            for cell, system in enumerate(pair)
            for passed, tokens in chance.choice(runs[system, task], repetitions)
        ]
        reference, cell = (means.loc[system] for system in pair)
        truth = {"tests": cell.passed - reference.passed, "in": cell.tokens_in / reference.tokens_in}
        for gap in gaps(rows):
            if gap.measure in truth:
                covered[gap.measure].append(gap.low <= truth[gap.measure] <= gap.high)
    return covered


def simulated():
    for cells, trials in ((2, 2000), (6, 1000), (24, 300)):
        for (tasks, repetitions), claim in CASES:
            number = (tasks, repetitions) in DESIGNS[1:3]
            criterion, spend = false_claims(trials, cells, tasks, repetitions, number, claim)
            name = f"{cells} equal cells, {tasks or 1} x {repetitions}, a {'number' if number else 'rate'}"
            name += ", these tasks" * (claim == "these_tasks")
            yield name, f"criterion {criterion:.1%}, spend {spend:.1%}", max(criterion, spend) <= 0.05
    for spread, sizes in ((0.3, 1.0), (SPREAD, 0.5), (SPREAD, 1.0)):
        shares = [
            savings_claimed(500, c, spread=spread, sizes=sizes) for c in ("similar_tasks", "these_tasks")
        ]
        figure = "claimed {:.0%}; these tasks {:.0%}".format(*shares)
        yield f"a 40% saving, runs vary by {spread}, tasks by {sizes}", figure, shares[0] >= 0.75


def real(path):
    table = pd.read_csv(path)
    # Tokens are compared between the agents that reported any, on the tasks where they all did.
    counted = table[table["tokens_in"] > 0]
    counted = counted[counted.groupby("task")["system"].transform("nunique") == counted["system"].nunique()]
    # One task is most of an agent's whole total, which no suite that lacks it can tell.
    tame = counted[counted["task"] != counted.groupby("task")["tokens_in"].sum().idxmax()]
    for tasks in (10, 20, 30):
        for repetitions in (1, 5):
            share = np.mean(coverage(table, 780, tasks, repetitions)["tests"])
            yield f"passes, {tasks} tasks x {repetitions}", f"covered {share:.1%}", share >= 0.93
        shares = [np.mean(coverage(own, 480, tasks, 3)["in"]) for own in (counted, tame)]
        yield (
            f"tokens, {tasks} tasks x 3; less the costliest task",
            "covered {:.1%}; {:.1%}".format(*shares),
            None,
        )


def main(paths):
    missed = False
    for name, figure, holds in real(*paths) if paths else simulated():
        missed |= holds is not None and not holds
        print(f"{name:<50}{figure:<32}{'' if holds is None else 'ok' if holds else 'MISSED'}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
