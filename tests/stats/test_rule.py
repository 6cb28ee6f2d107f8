"""How often the rule stars noise. Fewer draws than a report takes, since the bound comes from the test."""

import itertools

import numpy as np
import pytest
from scipy import stats

from trysquare.stats.rule import compare_pairs, holm

DRAWS = 200


def starred(reference, cell, statistic):
    return compare_pairs(
        [(np.array(reference, float), np.array(cell, float))], statistic, DRAWS, 1
    ).established


# From (3, 26) on, sizes at which a mid-p alone stars more than 6%.
@pytest.mark.parametrize(
    "sizes",
    [(1, 1), (1, 40), (2, 2), (5, 5), (10, 10), (20, 5), (40, 40), (3, 26), (4, 10), (6, 5), (10, 29)],
)
def test_equal_rates_are_starred_at_most_six_times_in_a_hundred(sizes):
    n, m = sizes
    stars = [
        [starred(np.arange(n) < a, np.arange(m) < b, "mean") for b in range(m + 1)] for a in range(n + 1)
    ]
    rates = np.linspace(0.01, 0.99, 99)[:, None]
    first, second = (stats.binom.pmf(np.arange(size + 1), size, rates) for size in sizes)
    assert ((first @ stars) * second).sum(axis=1).max() <= 0.06


@pytest.mark.parametrize(
    "sizes", [(1, 20), (32, 1), (1, 40), (2, 5), (6, 2), (2, 10), (3, 4), (4, 4), (4, 5), (3, 11)]
)
def test_every_way_of_dealing_small_samples_stars_at_most_six_in_a_hundred(sizes):
    values = set(range(sum(sizes)))
    deals = itertools.combinations(sorted(values), sizes[0])
    assert np.mean([starred(deal, sorted(values - set(deal)), "median") for deal in deals]) <= 0.06


@pytest.mark.parametrize("sizes", [(10, 10), (20, 5), (7, 40), (40, 40)])
def test_skewed_noise_is_starred_at_most_six_times_in_a_hundred(sizes):
    chance = np.random.default_rng(1)
    stars = [starred(*(chance.lognormal(size=size) for size in sizes), "median") for _ in range(600)]
    assert np.mean(stars) <= 0.06


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("runs", [1, 2, 3])
def test_three_runs_a_side_establish_nothing_however_far_apart(runs, statistic):
    assert not starred([0] * runs, [1] * runs, statistic)
    assert not starred(range(runs), range(10**9, 10**9 + runs), "median")


def test_the_ceiling_leaves_plain_gaps_their_star():
    assert starred([0] * 4, [1] * 4, "mean")
    assert starred([1, 2, 3, 4], [5, 6, 7, 8], "median")
    assert starred([1] * 6 + [0] * 4, [1] * 10, "mean")


def test_a_factor_with_no_effect_is_rarely_starred_whatever_the_other_axis_does():
    chance = np.random.default_rng(2)

    def once():
        pairs = [tuple((chance.random((2, 6)) < rate).astype(float)) for rate in (0.2, 0.5, 0.9)]
        return compare_pairs(pairs, "mean", DRAWS, 1).established

    assert np.mean([once() for _ in range(600)]) <= 0.06


def test_holm_multiplies_the_smallest_p_most_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])
