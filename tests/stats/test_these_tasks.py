"""The claim on these tasks, against plain enumeration and the seeded benchmark."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import verdicts
from tests.report.made import row
from trysquare.spec.model import Verdict
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import Standard, _levels
from trysquare.stats.claims import counts, mean_gaps
from trysquare.stats.detectable_effect import chance_to_pass, is_hopeless, smallest_gap, smallest_saving
from trysquare.stats.means import Sides, p_value
from trysquare.stats.power import power
from trysquare.stats.sample import Sample
from trysquare.stats.within_tasks import Within

VERDICT = Verdict("tests", "0", better="higher", claim="these_tasks")


def test_the_variance_is_that_of_every_relabelling_even_with_unequal_sides():
    tasks = [([1.0, 4.0], [2.0, 9.0, 3.0]), ([0.0], [5.0]), ([7.0, 7.5, 1.0], [2.0])]
    rows = [
        row(str(side), n, f"t{task}", tests=value)
        for task, pair in enumerate(tasks)
        for side, values in enumerate(pair)
        for n, value in enumerate(values)
    ]
    sample = Sample(rows, VERDICT)
    [sides] = counts(sample, "1", sample.criterion)
    deals = [
        [np.mean(own) - (sum(a + b) - sum(own)) / len(a) for own in combinations(a + b, len(b))]
        for a, b in tasks
    ]
    gaps = np.mean(list(product(*deals)), axis=1)
    found = sides.within.relabelled(sides.by_task, binary=False)
    assert (found.variance, np.exp(found.log_ways)) == pytest.approx((gaps.var(), len(gaps)))


@pytest.mark.parametrize("tasks", [6, 10, 17, 30, 60])
def test_single_runs_of_equal_cells_are_claimed_at_most_five_times_in_a_hundred(tasks):
    within = Within(np.ones((2, tasks), int), np.zeros((2, tasks)))
    claimed = np.zeros(tasks + 1)
    for split in range(tasks + 1):
        for gains in range(split + 1):
            gaps = np.repeat([1.0, -1.0, 0.0], [gains, split - gains, tasks - split])
            sides = Sides(1.0 * (gaps < 0), 1.0 * (gaps > 0), True, True, within=within)
            claimed[split] += binom.pmf(gains, split, 0.5) * (p_value(sides) < 0.05)
    assert (
        0
        < max(binom.pmf(range(tasks + 1), tasks, share) @ claimed for share in (0.1, 0.2, 0.35, 0.5))
        <= 0.05
    )


@pytest.mark.parametrize("cells", [2, 24])
@pytest.mark.parametrize("looks", [(1, 2), (1, 2, 4, 8, 16, 32, 64), (1, 10, 100, 1000), tuple(range(1, 21))])
def test_early_looks_at_a_suite_always_leave_the_last_its_share(looks, cells):
    first, *_, last = (Standard(cells, looks, look, suite=True).boundary().level for look in looks)
    assert first <= last == _levels(looks, 0.05 / (cells - 1), first)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("claim", ["these_tasks", "similar_tasks"])
@pytest.mark.parametrize(("gap", "margin"), [(0.08, None), (0, 0.12)])
def test_power_plays_each_experiment_as_a_launch_would(claim, gap, margin):
    case, keys = (3, 40, verdicts.alike, gap, verdicts.LOOKS), {"claim": claim, "margin": margin}
    experiment = verdicts.scenario(verdicts.LOOKS, **keys)
    launched = [verdicts.launch(experiment, passes)[0] for passes in verdicts.draws(*case)]
    assert launched == verdicts.answers(*case, **keys)
    assert len(set(launched)) == 2


@pytest.mark.slow
def test_ten_points_are_found_in_about_two_hundred_runs_and_a_trade_is_not_claimed():
    share, runs = verdicts.outcome(3, 200, verdicts.own_way, 0.1, verdicts.LOOKS)
    assert share >= 0.8
    assert runs <= 200
    assert np.mean(verdicts.answers(3, 1500, verdicts.traded, 0, (2, 4, 8, 16))) <= 0.05
    assert np.mean(verdicts.answers(3, 1500, verdicts.traded, -0.1, verdicts.LOOKS, margin=0.1)) <= 0.05


@pytest.mark.slow
def test_two_sections_of_twelve_are_found_in_480_runs_and_an_interaction_frames_no_third():
    each, _, idle, runs = verdicts.ablation(3, 400, verdicts.worth(lambda a, b: 0.1 * (a + b - 1)))
    assert (each >= 0.8, idle <= 0.05, runs) == (True, True, 480)
    assert verdicts.ablation(3, 300, verdicts.decided(4))[2] <= 0.05


def priced(chance, tasks, repetitions, ratio, sizes):
    """Make runs whose costs vary by 60% within a task."""
    costs = chance.lognormal(sizes[:, None], 0.555, (2, tasks, repetitions)) * [[[1]], [[ratio]]]
    return [
        row(str(side), n, f"t{task}", cost=float(costs[side, task, n]), tests=True)
        for side, task, n in np.ndindex(costs.shape)
    ]


def price_gaps(tasks, repetitions, ratio, spread, trials=300):
    chance = np.random.default_rng(5)
    for _ in range(trials):
        sample = Sample(priced(chance, tasks, repetitions, ratio, chance.normal(0, spread, tasks)), VERDICT)
        yield next(gap for gap in mean_gaps(sample, "1", Standard()) if gap.measure == "cost")


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "repetitions", "ratio"), [(30, 1, 0.7), (8, 3, 0.7), (12, 3, 1)])
def test_the_interval_of_a_price_holds_the_true_ratio(tasks, repetitions, ratio):
    assert np.mean([gap.low <= ratio <= gap.high for gap in price_gaps(tasks, repetitions, ratio, 1)]) >= 0.95


@pytest.mark.slow
def test_the_saving_that_the_plan_names_is_found_about_four_times_in_five():
    saving = smallest_saving(Design(2, 20, these_tasks=True), Baseline(0.5), 0.6)
    assert 0.7 < np.mean([gap.established for gap in price_gaps(20, 2, 1 - saving, 0)]) < 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [Design(3, 30), Design(6, 30, verdicts.LOOKS), Design(10, 6), Design(1, 30, cells=16, sections=12)],
)
def test_the_plan_names_a_gap_on_these_tasks_that_power_finds_likely(design):
    design = design._replace(these_tasks=True)
    for baseline in (Baseline(0.5), Baseline(0.3, likeness=0.4), Baseline(spread=3)):
        assert 0.7 < power(design, baseline, smallest_gap(design, baseline)).chance < 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        Design(4, 30, these_tasks=True, margin=0.1),
        Design(6, 30, verdicts.LOOKS, these_tasks=True, margin=-0.1),
        Design(18, 4, (6, 9, 12, 15, 18), these_tasks=True, margin=0.1),
        Design(3, 60, margin=0.1),
        Design(80, margin=0.2),
        Design(80, 0, (20, 40, 80), margin=0.2),
    ],
)
def test_the_plans_chance_to_pass_a_margin_is_near_that_of_power(design):
    for baseline in (Baseline(0.5), Baseline(0.85), Baseline(spread=0.3)):
        assert chance_to_pass(design, baseline) == pytest.approx(power(design, baseline, 0).chance, abs=0.1)


@pytest.mark.parametrize("cells", [2, 24])
def test_a_design_on_these_tasks_is_hopeless_just_when_the_plainest_result_is_not_claimed(cells):
    for tasks, runs in product((1, 2, 3, 5, 6, 9, 10), (1, 2, 3, 4)):
        rows = [row(str(c), n, f"t{t}", tests=bool(c)) for c, t, n in np.ndindex(2, tasks, runs)]
        gap = mean_gaps(Sample(rows, VERDICT), "1", Standard(cells))[-1]
        assert (
            is_hopeless(Design(runs, tasks, cells=cells, these_tasks=True), Baseline(0.5)) != gap.established
        )
