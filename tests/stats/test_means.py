"""The test and the interval of a gap in means. Where runs give 0 or 1, every possible result is counted."""

import math

import numpy as np
import pytest
from scipy import stats

from trysquare.stats.boundaries import student_critical, student_p
from trysquare.stats.means import Sides, interval, p_value, weigh


def rates(a, n, b, m):
    return Sides(1.0 * (np.arange(n) < a), 1.0 * (np.arange(m) < b), binary=True)


def tasks(gaps):
    return Sides(np.maximum(0, -gaps), np.maximum(0, gaps), paired=True, binary=True)


def chance_of(table, reference, cell):
    """Return the greatest chance of the results that `table` marks, over these pairs of true rates."""
    first, second = (
        stats.binom.pmf(np.arange(size), size - 1, own[:, None])
        for size, own in zip(table.shape, (reference, cell), strict=True)
    )
    return ((first @ table) * second).sum(axis=1).max()


@pytest.mark.parametrize("sizes", [(1, 30), (3, 3), (4, 4), (6, 5), (10, 10), (4, 10), (10, 29), (30, 30)])
@pytest.mark.parametrize("level", [0.05, 0.01])
def test_on_rates_false_claims_stay_within_the_level_and_false_passes_within_five_percent(sizes, level):
    n, m = sizes
    found = [[weigh([rates(a, n, b, m)], level) for b in range(m + 1)] for a in range(n + 1)]
    gaps, lows, highs, chances, claimed = np.moveaxis(np.array(found), 2, 0)
    assert ((lows <= gaps) & (gaps <= highs) & (lows < highs)).all()
    assert (claimed == (chances < level)).all()
    assert claimed.any() == (min(sizes) > 3)
    assert chance_of(claimed, *[np.linspace(0, 1, 101)] * 2) <= level
    for margin in (0.02, 0.1, 0.3):
        reference = np.linspace(margin, 1, 101)
        assert chance_of(lows > -margin, reference, reference - margin) <= 0.05


def test_the_interval_on_rates_joins_two_of_scipys_wilson_intervals():
    reference, cell = (
        stats.binomtest(*score).proportion_ci(method="wilsoncc") for score in [(17, 20), (19, 25)]
    )
    gap = 19 / 25 - 17 / 20
    low = gap - math.hypot(19 / 25 - cell.low, reference.high - 17 / 20)
    high = gap + math.hypot(cell.high - 19 / 25, 17 / 20 - reference.low)
    assert interval(rates(17, 20, 19, 25), 0.05) == pytest.approx((low, high))


def test_a_tie_is_within_ten_points_at_forty_five_perfect_runs_or_thirty_five_tasks():
    assert min(n for n in range(1, 99) if interval(rates(n, n, n, n), 0.05)[0] > -0.1) == 45
    assert min(n for n in range(1, 99) if interval(tasks(np.zeros(n)), 0.05)[0] > -0.1) == 35


@pytest.mark.parametrize("count", [8, 25, 60])
@pytest.mark.parametrize(
    ("values", "share"), [([0, -1], 0.9), ([0.2, -1], 0.75), ([1, -1], 0.45), ([0, -0.2], 0.5)]
)
def test_a_suite_that_is_truly_ten_points_worse_seems_less_so_at_most_one_time_in_twenty(
    count, values, share
):
    counts = np.arange(count + 1)
    passes = [interval(tasks(np.repeat(values, [own, count - own])), 0.05)[0] > -0.1 for own in counts]
    assert stats.binom.pmf(counts, count, share) @ passes <= 0.05


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 57, 200])
def test_students_law_is_scipys(freedom):
    assert student_p(2.5, freedom) == pytest.approx(2 * stats.t.sf(2.5, freedom))
    assert student_critical(0.001, freedom) == pytest.approx(stats.t.isf(0.0005, freedom), rel=1e-4)


def test_a_number_gets_welchs_p_unless_relabelling_gives_a_larger_one():
    reference, cell = np.random.default_rng(1).normal([[0], [0.3]], [[1], [2]], (2, 90))
    welch = stats.ttest_ind(reference, cell, equal_var=False).pvalue
    assert p_value(Sides(reference, cell)) == pytest.approx(welch, rel=0.01)
    assert p_value(Sides(np.full(4, 2.0), np.full(4, 3.0))) == pytest.approx(2 / 70)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("ratio", [False, True])
@pytest.mark.parametrize("size", [6, 25])
def test_on_skewed_numbers_the_interval_covers_and_agrees_with_the_test(paired, ratio, size):
    values = np.random.default_rng(size).lognormal(0, 0.8, (400, 2, size)) * [[1], [1.5]]
    found = [weigh([Sides(*pair, paired, ratio=ratio)], 0.05) for pair in values]
    truth = math.log(1.5) if ratio else 0.5 * math.exp(0.32)
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.93
    assert all((one.p < 0.05) == (one.low > 0 or one.high < 0) for one in found)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(("value", "ratio"), [(0.0, False), (0.3, False), (0.3, True)])
def test_alike_runs_have_no_gap_and_an_interval_with_a_width(paired, value, ratio):
    found = weigh(
        [Sides(np.full(10, value), np.full(10, value * (0.1 + 0.2) / 0.3), paired, ratio=ratio)], 0.05
    )
    assert (found.gap, found.p) == (0, 1)
    assert found.low < -0.05 and found.high > 0.05


def test_counts_that_point_opposite_ways_make_no_claim():
    found = weigh([rates(0, 20, 20, 20), rates(20, 20, 0, 20)], 0.05)
    assert (found.gap, found.low, found.high, found.p, found.established) == (1, -1, 1, 1, False)
