"""`power` against plain simulations that call the report's rule on every experiment."""

import numpy as np
import pytest

from tests.report.made import cell, row
from trysquare.spec.model import Verdict
from trysquare.stats import power_simulated
from trysquare.stats.baseline import Baseline, Design, estimate
from trysquare.stats.detectable_effect import is_hopeless, smallest_gap
from trysquare.stats.means import Sides, weigh
from trysquare.stats.power import power
from trysquare.stats.power_exact import fates

LOOKS = (5, 10, 15, 20, 30, 40)


def simulated(design, trials, draw, ask):
    chance, stars, ends = np.random.default_rng(7), [], []
    for _ in range(trials):
        reference, own = draw(chance)
        for look in design.stages:
            runs = look.repetitions
            if why := ask(reference[:runs], own[:runs], look=look):
                break
        stars.append(why == "established")
        ends.append(runs)
    return np.mean(stars), np.mean(ends)


def asking(binary):
    def decide(*sides, look):
        found = weigh([Sides(*sides, binary=binary)], look.level)
        return look.on_gap(found.established, found.p)

    return decide


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "rate", "effect"),
    [
        (Design(10), 0.5, 0.2),
        (Design(20), 0.95, -0.35),
        (Design(40), 0.5, 0.2),
        (Design(40, 0, LOOKS), 0.5, 0.25),
        (Design(100), 0.3, 0.12),
        (Design(40, 0, LOOKS, 6), 0.5, 0.3),
    ],
)
def test_the_power_on_a_rate_is_that_of_a_simulation(design, rate, effect):
    def draw(chance):
        return 1.0 * (chance.random((2, design.repetitions)) < [[rate], [rate + effect]])

    stars, runs = simulated(design, 3000, draw, asking(True))
    found = power(design, Baseline(rate), effect)
    assert (found.chance, found.repetitions) == (pytest.approx(stars, abs=0.03), pytest.approx(runs, abs=0.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "effect"),
    [(Design(5), 15), (Design(10, cells=6), 15), (Design(20), 8), (Design(20, 0, (5, 10, 20)), -8)],
)
def test_the_power_on_a_number_is_that_of_a_simulation(design, effect):
    def draw(chance):
        return chance.normal([[100], [100 + effect]], 10, (2, design.repetitions))

    stars, runs = simulated(design, 3000, draw, asking(False))
    found = power(design, Baseline(spread=10), effect)
    assert (found.chance, found.repetitions) == (pytest.approx(stars, abs=0.03), pytest.approx(runs, abs=0.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tasks", "runs", "rate"),
    [(8, 5, 0.5), (20, 1, 0.5), (40, 1, 0.5), (16, 2, 0.5), (110, 1, 0.5), (30, 3, 0.5), (12, 3, None)],
)
@pytest.mark.parametrize("cells", [2, 6])
def test_the_power_of_a_suite_is_that_of_a_simulation(tasks, runs, rate, cells):
    design = Design(runs, tasks, cells=cells)
    chance, stars = np.random.default_rng(7), []
    for _ in range(4000):
        if rate:  # A correlation of a half around 50% is the arcsine law; 0.2 mends 40% of the failures.
            rates = np.sin(chance.uniform(0, np.pi, (tasks, 1))) ** 2
            reference, own = chance.random((2, tasks, runs)) < rates
            own = own | (chance.random((tasks, runs)) < 0.4)
        else:
            reference, own = chance.normal([[[0]], [[0.2]]], 0.4, (2, tasks, runs))
        sides = Sides(reference.mean(axis=1), own.mean(axis=1), paired=True, binary=bool(rate))
        stars.append(weigh([sides], design.stages[0].level).established)
    found = power(design, Baseline(rate, spread=0.4, likeness=0.5), 0.2)
    assert found.chance == pytest.approx(np.mean(stars), abs=0.03)


@pytest.mark.parametrize("runs", [5, 15])
def test_every_pair_of_scores_has_the_fate_that_the_rule_gives_it(runs):
    look, order = Design(40, 0, LOOKS).stages[LOOKS.index(runs)], np.arange(runs)
    claimed, futile = fates(runs, look)
    for a, b in np.ndindex(claimed.shape):
        why = asking(True)(1.0 * (order < a), 1.0 * (order < b), look=look)
        assert (claimed[a, b], futile[a, b]) == (why == "established", why == "futile")


@pytest.mark.parametrize("runs", [5, 20, 40])
def test_the_rule_in_bulk_decides_as_the_rule_does_on_numbers(runs):
    reference, own = np.random.default_rng(1).normal([[[0]], [[3 / runs**0.5]]], 1, (2, 100, runs))
    [look] = [look for look in Design(runs, 0, LOOKS if runs > 5 else ()).stages if look.repetitions == runs]
    claimed, futile = power_simulated.numbers(reference, own, look)
    whys = [asking(False)(*pair, look=look) for pair in zip(reference, own, strict=True)]
    assert 5 < claimed.sum() < 95
    assert np.mean(np.where(claimed, "established", np.where(futile, "futile", None)) == whys) >= 0.95


@pytest.mark.parametrize("tasks", [6, 11, 24, 120])
def test_the_rule_in_bulk_decides_as_the_rule_does_on_tasks(tasks):
    gaps = np.random.default_rng(1).normal(4 / tasks**0.5, 1.5, (100, tasks)).round()
    claimed = power_simulated.tasks(gaps, 0.05)
    sides = [Sides(np.zeros(tasks), own / 10, paired=True, binary=True) for own in gaps]
    assert 5 < claimed.sum() < 95
    assert np.mean(claimed == [weigh([own], 0.05).established for own in sides]) >= 0.95


@pytest.mark.parametrize(
    "design",
    [*map(Design, (4, 6, 10, 13, 40, 100)), Design(40, 0, LOOKS), Design(3, 6), Design(1, 12), Design(3, 30)],
)
@pytest.mark.parametrize("cells", [2, 6])
def test_the_plans_smallest_gap_is_found_about_four_times_in_five(design, cells):
    design = design._replace(cells=cells)
    for baseline in (Baseline(0.05), Baseline(0.5), Baseline(0.8), Baseline(spread=3)):
        for sign in (1, -1):
            if gap := smallest_gap(design, baseline, sign):
                assert 0.7 < power(design, baseline, gap).chance < 0.95
            else:
                largest = 99 if baseline.rate is None else (sign > 0) - baseline.rate
                assert power(design, baseline, largest).chance < 0.9


@pytest.mark.parametrize("cells", [2, 6, 24])
@pytest.mark.parametrize(("baseline", "effect"), [(Baseline(0), 1), (Baseline(), 999)])
def test_a_design_is_hopeless_just_when_no_gap_can_be_claimed(cells, baseline, effect):
    for design in (*map(Design, range(3, 8)), *(Design(1, n) for n in range(5, 11)), Design(4, 0, (2, 4))):
        design = design._replace(cells=cells)
        assert is_hopeless(design, baseline) == (power(design, baseline, effect).chance == 0)


def test_a_pilot_gives_the_rate_the_spread_and_the_share_that_counts():
    verdict = Verdict("tests", "base", ("ok",))
    rows = [*cell("base", 4, 4, ok=True), *cell("base", 0, 4, ok=False), *cell("other", 0, 9, ok=True)]
    assert estimate(rows, verdict) == Baseline(0.9, share=0.5, runs=4)
    numbers = [
        row("base", 0, task, tests=at + n, ok=True) for task, at in (("a", 0), ("b", 90)) for n in (0, 2, 4)
    ]
    assert estimate(numbers, verdict) == Baseline(None, 2, runs=6)
    assert estimate(numbers[:1] * 3, verdict) is None


def test_a_pilot_tells_whether_the_runs_of_one_task_are_alike():
    def likeness(*scores):
        rows = [made for task, score in enumerate(scores) for made in cell("base", score, 4, str(task))]
        return estimate(rows, Verdict("tests", "base")).likeness

    assert (likeness(0, 4, 0, 4), likeness(2, 2, 2, 2)) == (0.95, 0.05)
