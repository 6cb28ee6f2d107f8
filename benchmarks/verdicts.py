"""What a verdict on a suite costs: `uv run python benchmarks/verdicts.py [SEED [TRIALS_CSV]]`.

Seeded, simulated runs go through the code that takes the looks, rests the tasks, makes the claims and weighs
the sections. Thresholds were chosen on seed 1. The path of a table of real trials (columns task, system,
passed) adds a line on those. It exits 1 when a target is missed.
"""

import sys
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd

from trysquare.ablation.design import layout
from trysquare.archive.records import Row
from trysquare.plan.resting import rests_in
from trysquare.spec.model import Cell, Contents, Experiment, Machine, Verdict
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.looks import take
from trysquare.stats.power import power
from trysquare.stats.power_played import play
from trysquare.stats.sample import Sample
from trysquare.stats.sections import effects

TASKS, TRIALS = 30, 2000
LOOKS = (2, 3, 4, 5, 6)
PLANS = ((1,), (2,), (5,), LOOKS, (1, 2, 3, 4, 5, 6, 7, 8), (1, 3, 9), (2, 4, 8, 16))


def shifted(odds, mean):
    """Return the rates of these log odds, all moved alike until they have this mean."""
    low, high = -60.0, 60.0
    for _ in range(30):
        rates = 1 / (1 + np.exp(-odds - (middle := (low + high) / 2)))
        low, high = (middle, high) if rates.mean() < mean else (low, middle)
    return rates


def suite(chance):
    """Return tasks' log odds and rates. As with strong agents, 72% give 0/5 or 5/5."""
    odds = chance.normal(-0.3, 5.6, TASKS)
    return odds, 1 / (1 + np.exp(-odds))


def alike(chance, gap):
    odds, rates = suite(chance)
    return rates, shifted(odds, rates.mean() + gap)


def own_way(chance, gap):
    """The tasks' true gaps vary by about 22 points."""
    odds, rates = suite(chance)
    return rates, shifted(odds + chance.normal(0, 2.3, TASKS), rates.mean() + gap)


def unlocked(chance, gap):
    """A few tasks go from under 20% to 80%, or for a loss the other way, and the rest stay."""
    _, rates = suite(chance)
    room = np.where(rates < 0.2, 0.8 - rates, 0) if gap > 0 else np.where(rates > 0.8, rates - 0.2, 0)
    return rates, rates + np.sign(gap) * np.clip(abs(gap) * TASKS - (room.cumsum() - room), 0, room)


def traded(chance, gap):
    """A few tasks are unlocked and all others lose a little, which resting tasks could hide."""
    rates, cell = unlocked(chance, 0.1)
    rest = np.where(cell == rates, rates, 0)
    return rates, cell - rest * min(1, (cell.sum() - rates.sum() - gap * TASKS) / rest.sum())


def scenario(looks, margin=None, claim="these_tasks"):
    return Experiment(
        file=Path("scenario.toml"),
        name="benchmark",
        title="",
        folder_name="",
        tasks=dict.fromkeys(map(str, range(TASKS))),
        cells={name: Cell(name, {}) for name in ("base", "new")},
        repetitions=looks[-1],
        looks=looks,
        validators=(),
        verdict=Verdict("tests", "base", better="higher", margin=margin, claim=claim),
        machine=Machine(Path()),
        contents=Contents(),
    )


def launch(experiment, passes):
    """Return whether the answer is yes, and the runs that it took. `passes` is by cell, task and round."""
    rows, quiet, start, passes = [], [], 0, passes.tolist()
    for look in experiment.looks:
        rows += [
            Row(cell=cell, task=task, repetition=n, metrics={"tests": passes[side][int(task)][n]})
            for n in range(start, look)
            for task in experiment.tasks
            for side, cell in enumerate(experiment.cells)
            if not (task in quiet and rests_in(n, start))
        ]
        (why, quiet), start = take(experiment, rows, "new", look), look
        if why:
            break
    return why not in (None, "futile"), len(rows)


def draws(seed, trials, world, gap, looks):
    chance = np.random.default_rng([seed, *looks])
    return (
        chance.random((2, TASKS, looks[-1])) < np.array(world(chance, gap))[..., None] for _ in range(trials)
    )


def outcome(seed, trials, world, gap, looks, **keys):
    """Return the share of experiments that end in a claim or a pass, and their mean runs."""
    experiment = scenario(looks, **keys)
    return np.mean([launch(experiment, passes) for passes in draws(seed, trials, world, gap, looks)], axis=0)


def answers(seed, trials, world, gap, looks, **keys):
    """Return each experiment's answer as `power` gets it: by the same tests, with no table of runs."""
    design = Design.of(scenario(looks, **keys))
    stages = [(look, look.repetitions) for look in design.stages]
    return [play(design, stages, 1.0 * passes, True)[0] for passes in draws(seed, trials, world, gap, looks)]


def real(seed, path):
    """Return the share of the agents' gaps of 5 to 20 points that 2 runs a side on 30 of the tasks find."""
    table, chance = pd.read_csv(path).sort_values(["system", "task"]), np.random.default_rng(seed)
    runs = table["passed"].to_numpy(bool).reshape(table["system"].nunique(), table["task"].nunique(), -1)
    found = []
    for pair in permutations(runs, 2):
        for _ in range(100 if 0.05 <= pair[1].mean() - pair[0].mean() <= 0.2 else 0):
            drawn = chance.permuted(np.array(pair)[:, chance.permutation(runs.shape[1])[:TASKS]], axis=2)[
                ..., :2
            ]
            found.append(launch(scenario((2,)), drawn)[0] and drawn[1].sum() > drawn[0].sum())
    return np.mean(found)


def ablation(seed, trials, world, tasks=TASKS):
    """Return how often each of two sections of 12 is found, both are, and an idle one is; and the runs.

    `world` gives the tasks' rates by whether each of the two is there. Every trial has a layout of its own.
    """
    chance, names, found = np.random.default_rng(seed), list(map(str, range(tasks))), []
    for _ in range(trials):
        chosen, pair = layout(12, names, int(chance.integers(1 << 32))), chance.permutation(12)[:2]
        sections = tuple(chosen.section(n, str(n), 0) for n in range(12))
        verdict = Verdict("tests", "", better="higher", claim="these_tasks", sections=sections)
        rates = world(chance, tasks)
        rows = [
            Row(cell=cell, task=task, metrics={"tests": bool(chance.random() < rates[both][int(task)])})
            for cell, by_task in chosen.cells.items()
            for task, mix in by_task.items()
            for both in [(mix[pair[0]], mix[pair[1]])]
        ]
        words = np.array([one.verdict for one in effects(Sample(rows, verdict), chosen.cells)])
        helps = words[pair] == "helps"
        found.append((helps.mean(), helps.all(), (np.delete(words, pair) != "unclear").any(), len(rows)))
    return np.mean(found, axis=0)


def worth(gain):
    """Return a world in which the tasks move alike, by a gain that depends on the two sections."""

    def world(chance, tasks):
        odds, rates = (own[:tasks] for own in suite(chance))
        return {both: shifted(odds, rates.mean() + gain(*both)) for both in product((False, True), repeat=2)}

    return world


def decided(count):
    """Return a world in which so many tasks pass just when one of the two sections is there, and not both."""

    def world(chance, tasks):
        rates = suite(chance)[1][:tasks]
        pairs = product((False, True), repeat=2)
        return {(a, b): np.where(np.arange(tasks) < count, a != b, rates) for a, b in pairs}

    return world


def ablations(seed):
    gains = {
        "worth 10 points": worth(lambda a, b: 0.1 * (a + b - 1)),
        "only together": worth(lambda a, b: 0.2 * (a and b) - 0.1),
    }
    for (name, world), tasks in product(gains.items(), (20, 30)):
        each, both, idle, runs = ablation(seed, TRIALS, world, tasks)
        figure = f"each {each:.1%}, both {both:.1%}, an idle one {idle:.1%}, {runs:.0f} runs"
        yield (
            f"two sections of 12, {name}, {tasks} tasks",
            figure,
            each >= 0.8 and idle <= 0.05 and runs <= 480,
        )
    nulls = {
        "nothing": worth(lambda *_: 0),
        "either, not both, on 4 tasks": decided(4),
        "on all": decided(30),
    }
    for name, world in nulls.items():
        idle = ablation(seed, TRIALS, world)[2]
        yield f"two sections of 12, {name}", f"an idle one {idle:.1%}", idle <= 0.05


def other_nulls(seed):
    """Yield the false answers of the other designs that take looks: on similar tasks, and on one task."""
    for looks in (LOOKS, PLANS[-1]):
        cases = ((alike, 0, None), (own_way, 0, None), (alike, -0.1, 0.1), (own_way, -0.1, 0.1))
        found = (
            answers(seed, TRIALS // 2, w, g, looks, margin=m, claim="similar_tasks") for w, g, m in cases
        )
        yield f"similar tasks: claims, passes, looks {looks}", [np.mean(own) for own in found]
    design = Design(160, 0, (10, 20, 40, 80, 160), margin=0.1)
    yield "one task: false passes", [power(design, Baseline(r), -0.1).chance for r in (0.2, 0.5, 0.9, 1)]


def lines(seed, paths):
    for world in (alike, own_way, unlocked):
        share, runs = outcome(seed, TRIALS, world, 0.1, LOOKS)
        yield f"+10 points, {world.__name__}", f"{share:.1%} in {runs:.0f} runs", share >= 0.8 and runs <= 200
    for path in paths:
        share = real(seed, path)
        yield "real trials, 120 runs", f"{share:.1%}", share >= 0.45
    share, runs = outcome(seed, TRIALS, alike, 0, LOOKS, margin=0.1)
    yield "an equal cell passes 0.1", f"{share:.1%} in {runs:.0f} runs", share >= 0.8 and runs <= 210
    yield from ablations(seed)
    for looks in PLANS:
        for name, gap, keys in (("claims", 0, {}), ("passes", -0.1, {"margin": 0.1})):
            worlds = (alike, own_way, traded, unlocked) if gap else (alike, own_way, traded)
            shares = [np.mean(answers(seed, 2 * TRIALS, world, gap, looks, **keys)) for world in worlds]
            yield f"false {name}, looks {looks}", " ".join(f"{s:.1%}" for s in shares), max(shares) <= 0.05
    for name, shares in other_nulls(seed):
        yield name, " ".join(f"{s:.1%}" for s in shares), max(shares) <= 0.05


def main(seed="2", *paths):
    missed = False
    for name, figure, holds in lines(int(seed), paths):
        missed |= holds is not None and not holds
        print(f"{name:<54}{figure:<54}{'' if holds is None else 'ok' if holds else 'MISSED'}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
