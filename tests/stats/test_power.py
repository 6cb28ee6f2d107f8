"""`power` against plain simulations that call the report's rule on every experiment."""

import numpy as np
import pytest

from tests.report.made import cell, row
from trysquare.spec.model import Verdict
from trysquare.stats import power_simulated
from trysquare.stats.baseline import Baseline, Design, estimate
from trysquare.stats.boundaries import boundaries
from trysquare.stats.detectable_effect import is_hopeless, smallest_gap
from trysquare.stats.looks import decide
from trysquare.stats.power import power
from trysquare.stats.power_exact import fates
from trysquare.stats.rule import compare, compare_tasks

LOOKS = (5, 10, 15, 20, 30, 40)
RULE = (10_000, Verdict("", "").seed)


def simulated(design, trials, draw, ask):
    chance, stars, ends = np.random.default_rng(7), [], []
    for _ in range(trials):
        reference, own = draw(chance)
        for runs, look in boundaries(design.looks or (design.repetitions,)).items():
            if why := ask(reference[:runs], own[:runs], look=look):
                break
        stars.append(why == "established")
        ends.append(runs)
    return np.mean(stars), np.mean(ends)


def asking(statistic):
    return lambda *sides, look: decide(compare(*sides, statistic, *RULE, look.level), look)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "rate", "effect"),
    [
        (Design(10), 0.5, 0.2),
        (Design(20), 0.95, -0.35),
        (Design(40), 0.5, 0.2),
        (Design(40, 0, LOOKS), 0.5, 0.25),
        (Design(100), 0.3, 0.12),
    ],
)
def test_the_power_on_a_rate_is_that_of_a_simulation(design, rate, effect):
    def draw(chance):
        return 1.0 * (chance.random((2, design.repetitions)) < [[rate], [rate + effect]])

    stars, runs = simulated(design, 3000, draw, asking("mean"))
    found = power(design, Baseline(rate), effect)
    assert (found.chance, found.repetitions) == (pytest.approx(stars, abs=0.03), pytest.approx(runs, abs=0.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "effect"), [(Design(5), 15), (Design(20), 8), (Design(20, 0, (5, 10, 20)), -8)]
)
def test_the_power_on_a_number_is_that_of_a_simulation(design, effect):
    def draw(chance):
        return chance.normal([[100], [100 + effect]], 10, (2, design.repetitions))

    stars, runs = simulated(design, 3000, draw, asking("median"))
    found = power(design, Baseline(spread=10), effect)
    assert (found.chance, found.repetitions) == (pytest.approx(stars, abs=0.03), pytest.approx(runs, abs=0.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tasks", "runs", "rate"),
    [(8, 5, 0.5), (20, 1, 0.5), (40, 1, 0.5), (16, 2, 0.5), (110, 1, 0.5), (30, 3, 0.5), (12, 3, None)],
)
def test_the_power_of_a_suite_is_that_of_a_simulation(tasks, runs, rate):
    chance, stars = np.random.default_rng(7), []
    for _ in range(4000):
        if rate:  # A correlation of a half around 50% is the arcsine law; 0.2 mends 40% of the failures.
            rates = np.sin(chance.uniform(0, np.pi, (tasks, 1))) ** 2
            reference, own = chance.random((2, tasks, runs)) < rates
            gaps = (own | (chance.random((tasks, runs)) < 0.4)).mean(axis=1) - reference.mean(axis=1)
        else:
            reference, own = np.median(chance.normal(0, 0.4, (2, tasks, runs)), axis=2)
            gaps = own + 0.2 - reference
        stars.append(compare_tasks(gaps, *RULE).established)
    found = power(Design(runs, tasks), Baseline(rate, spread=0.4), 0.2)
    assert found.chance == pytest.approx(np.mean(stars), abs=0.03)


@pytest.mark.parametrize("runs", [5, 15])
def test_every_pair_of_scores_has_the_fate_that_the_rule_gives_it(runs):
    look, order = boundaries(LOOKS)[runs], np.arange(runs)
    chances = dict(zip(("established", "futile"), fates(runs, look, RULE[0]), strict=True))
    chances[None] = 1 - sum(chances.values())
    for a, b in np.ndindex(runs + 1, runs + 1):
        assert chances[asking("mean")(1.0 * (order < a), 1.0 * (order < b), look=look)][a, b] > 0.01
    assert np.mean(np.max(list(chances.values()), axis=0) > 0.99) > 0.9


@pytest.mark.parametrize("runs", [5, 20, 40])
def test_the_rule_in_bulk_decides_as_the_rule_does_on_medians(runs):
    reference, own = np.random.default_rng(1).normal([[[0]], [[3 / runs**0.5]]], 1, (2, 100, runs))
    look = boundaries(LOOKS if runs > 5 else (5,))[runs]
    established, futile = power_simulated.medians(reference, own, look, 1)
    whys = [
        decide(compare(*pair, "median", 4000, 1, look.level), look)
        for pair in zip(reference, own, strict=True)
    ]
    assert 5 < established.sum() < 95
    assert np.mean(np.where(established, "established", np.where(futile, "futile", None)) == whys) >= 0.95


@pytest.mark.parametrize("tasks", [6, 11, 24, 120])
def test_the_rule_in_bulk_decides_as_the_rule_does_on_tasks(tasks):
    gaps = np.random.default_rng(1).normal(4 / tasks**0.5, 1.5, (100, tasks)).round()
    established = power_simulated.tasks(gaps, 1)
    assert 5 < established.sum() < 95
    assert np.mean(established == [compare_tasks(own, 2000, 1).established for own in gaps]) >= 0.95


@pytest.mark.parametrize(
    "design",
    [*map(Design, (4, 6, 10, 13, 40, 100)), Design(40, 0, LOOKS), Design(3, 6), Design(1, 12), Design(3, 30)],
)
def test_the_plans_smallest_gap_is_found_about_four_times_in_five(design):
    for baseline in (Baseline(0.05), Baseline(0.5), Baseline(0.8), Baseline(spread=3)):
        for sign in (1, -1):
            if gap := smallest_gap(design, baseline, sign):
                assert 0.7 < power(design, baseline, gap).chance < 0.95
            else:
                assert power(design, baseline, (sign > 0) - baseline.rate).chance < 0.85


def test_a_design_is_hopeless_just_when_no_gap_can_earn_a_star():
    for design in (Design(3), Design(4), Design(10, 5), Design(1, 6), Design(4, 0, (2, 4))):
        assert is_hopeless(design, Baseline(0)) == (power(design, Baseline(0), 1).chance == 0)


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
