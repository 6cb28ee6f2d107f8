import math

import numpy as np
import pytest
from scipy import stats

from trysquare.stats.margin import bounded_mean_floor, median_floor, rate_gap_floor


@pytest.mark.parametrize(
    "sizes", [(1, 1), (2, 2), (4, 4), (5, 5), (5, 20), (20, 5), (10, 10), (40, 40), (100, 100)]
)
def test_a_rate_truly_worse_by_the_margin_passes_at_most_one_time_in_twenty(sizes):
    n, m = sizes
    floors = np.array([[rate_gap_floor(a, n, b, m) for b in range(m + 1)] for a in range(n + 1)])
    for margin in (0.02, 0.05, 0.1, 0.2, 0.3, 0.5):
        rates = np.linspace(margin, 1, 60)[:, None]
        reference = stats.binom.pmf(np.arange(n + 1), n, rates)
        cell = stats.binom.pmf(np.arange(m + 1), m, rates - margin)
        assert ((reference @ (floors > -margin)) * cell).sum(axis=1).max() <= 0.05


def test_the_floor_joins_two_of_scipys_wilson_intervals():
    reference, cell = (
        stats.binomtest(k, n).proportion_ci(method="wilsoncc") for k, n in [(17, 20), (19, 25)]
    )
    expected = 19 / 25 - 17 / 20 - math.hypot(19 / 25 - cell.low, reference.high - 17 / 20)
    assert rate_gap_floor(17, 20, 19, 25) == pytest.approx(expected)


def test_two_perfect_scores_need_forty_five_runs_a_side_for_ten_points():
    assert min(n for n in range(1, 99) if rate_gap_floor(n, n, n, n) > -0.1) == 45


@pytest.mark.parametrize("size", [5, 6, 10, 41, 2000])
def test_a_medians_floor_is_scipys_order_statistic(size):
    values = np.random.default_rng(size).normal(size=size)
    expected = stats.quantile_test(values).confidence_interval().low
    assert median_floor(values) == (-math.inf if math.isnan(expected) else expected)


@pytest.mark.parametrize("tasks", [8, 25, 60])
@pytest.mark.parametrize(
    ("values", "shares"), [([0, -1], [0.9, 0.1]), ([0.2, -1], [0.75, 0.25]), ([1, -1], [0.45, 0.55])]
)
def test_a_suite_truly_worse_by_the_margin_passes_at_most_one_time_in_twenty(tasks, values, shares):
    # Exact: with two values, only how many tasks have each one matters.
    counts = np.arange(tasks + 1)
    passes = [bounded_mean_floor(np.repeat(values, [count, tasks - count])) > -0.1 for count in counts]
    assert stats.binom.pmf(counts, tasks, shares[0]) @ passes <= 0.05


def test_enough_tasks_with_no_loss_pass_a_margin():
    assert bounded_mean_floor(np.zeros(40)) > -0.1 > bounded_mean_floor(np.zeros(39))
