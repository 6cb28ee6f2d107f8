"""Planned looks against a fixed design of 40 repetitions: `uv run python benchmarks/looks.py [TRIALS]`.

Seeded, simulated runs go through the code that decides at a look.
It exits 1 when a target is missed.
"""

import sys
from functools import cache

import numpy as np

from trysquare.stats.boundaries import Standard
from trysquare.stats.means import Sides, weigh

LOOKS, FIXED = (5, 10, 15, 20, 30, 40), (40,)
RATES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def ask(reference, cell, look, binary=False):
    found = weigh([Sides(reference, cell, binary=binary)], look.level)
    return look.on_gap(found.established, found.p) or ""


@cache
def ask_on_scores(look, *scores):
    return ask(*(1.0 * (np.arange(look.repetitions) < score) for score in scores), look, binary=True)


def follow(reference, cell, looks, cells=2):
    """Return, for the trial in each row, whether the cell ends with a claim, and after how many runs."""
    claims, ends = np.zeros(len(cell), bool), np.full(len(cell), looks[-1])
    going_on = np.arange(len(cell))
    for runs in looks:
        look = Standard(cells, looks, runs).boundary()
        sides = reference[going_on, :runs], cell[going_on, :runs]
        if cell.dtype == bool:
            tables, which = np.unique(sides[0].sum(axis=1) * 100 + sides[1].sum(axis=1), return_inverse=True)
            whys = np.array([ask_on_scores(look, *divmod(int(table), 100)) for table in tables])
            whys = whys[which]
        else:
            whys = np.array([ask(*pair, look) for pair in zip(*sides, strict=True)])
        claims[going_on[whys == "established"]] = True
        ends[going_on[whys != ""]] = runs
        going_on = going_on[whys == ""]
    return claims, ends


def passes(trials, *rates):
    return np.random.default_rng(1).random((len(rates), trials, 40)) < np.array(rates)[:, None, None]


def saving(trials, *rates):
    """Return how many times fewer runs the looks take. The reference comes first, and runs the longest."""
    reference, *cells = passes(trials, *rates)
    ends = np.array([follow(reference, cell, LOOKS, len(rates))[1] for cell in cells])
    return 40 * len(rates) / (ends.sum(axis=0) + ends.max(axis=0)).mean()


def powers(reference, cell):
    return [follow(reference, cell, looks)[0].mean() for looks in (FIXED, LOOKS)]


def main(trials):
    met = []

    def show(name, figure, holds=None):
        met.append(holds is None or holds)
        print(f"{name:<58}{figure:<38}{'' if holds is None else 'ok' if holds else 'MISSED'}", flush=True)

    noise = {rate: follow(*passes(trials, rate, rate), LOOKS)[0].mean() for rate in RATES}
    worst = max(noise, key=noise.get)
    show("false claims, worst rate of 2% to 98%", f"{noise[worst]:.1%} at {worst:.0%}", noise[worst] <= 0.05)
    times = saving(trials, 0.95, 0.9, 0.7, 0.2, 0.05, 0.05)
    show("fewer runs, 95% against 90, 70, 20, 5 and 5%", f"{times:.2f}x", times >= 2)
    for rate in (0.5, 0.7, 0.8, 0.95):
        times = saving(trials, *[rate] * 6)
        show(f"fewer runs, six cells at {rate:.0%}", f"{times:.2f}x", times >= 1.5)
    for rates in ((0.5, 0.7), (0.5, 0.8), (0.95, 0.9), (0.95, 0.7), (0.95, 0.2)):
        fixed, looked = powers(*passes(trials, *rates))
        name = "power, {:.0%} against {:.0%}".format(*rates)
        show(name, f"{looked:.1%}, fixed {fixed:.1%}", fixed - looked <= 0.05)
    # Swapping the sides, or passes with failures, gives the same power.
    grid = [(low / 20, high / 20) for low in range(10) for high in range(low + 1, 21 - low)]
    losses = {rates: np.subtract(*powers(*passes(trials, *rates))) for rates in grid}
    for name, least in (("5% to 95%", 0.05), ("0% to 100%", 0)):
        worst = max((rates for rates in losses if rates[0] >= least), key=losses.get)
        figure = "{:.1f} points at {:.0%} against {:.0%}".format(100 * losses[worst], *worst)
        show(f"power lost, worst pair of {name} by fives", figure)

    reference, cell = np.random.default_rng(1).standard_normal((2, trials // 25, 40))
    for name, shape in (("lognormal", np.exp), ("small counts", lambda values: np.exp(values + 1).round())):
        share = follow(shape(reference), shape(cell), LOOKS)[0].mean()
        show(f"false claims, a number: {name}", f"{share:.1%}", share <= 0.05)
    for effect in (0.5, 0.75):
        fixed, looked = powers(reference, cell + effect)
        name = f"power, a normal number moved by {effect} deviations"
        show(name, f"{looked:.1%}, fixed {fixed:.1%}", fixed - looked <= 0.05)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
