import random
import statistics

import numpy as np
import pytest

from trysquare.stats.resample import bounds, median_bounds, resample
from trysquare.stats.rule import compare_pairs

STATISTICS = {"median": statistics.median, "mean": lambda values: sum(values) / len(values)}


def plain_loop(samples, statistic, draws, seed):
    chance = random.Random(seed)
    return [
        [STATISTICS[statistic]([s[int(chance.random() * len(s))] for _ in s]) for s in samples]
        for _ in range(draws)
    ]


def ends(drawn):
    return sorted(drawn)[int(0.025 * len(drawn))], sorted(drawn)[min(len(drawn) - 1, int(0.975 * len(drawn)))]


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize(
    ("sizes", "draws", "seed"),
    [
        ((10, 10), 4000, 20260729),
        ((7, 12), 999, 0),
        ((1, 5), 40, -3),
        ((3, 3), 1, 2**70),
        ((257, 300), 250, 5),
    ],
)
def test_the_bounds_are_those_of_a_plain_loop(statistic, sizes, draws, seed):
    chance = random.Random(1)
    value = (
        (lambda: round(chance.lognormvariate(3, 1), 1))
        if statistic == "median"
        else lambda: chance.randrange(2)
    )
    samples = [[float(value()) for _ in range(size)] for size in sizes]
    gaps = [cell - reference for reference, cell in plain_loop(samples, statistic, draws, seed)]

    found = compare_pairs([tuple(map(np.array, samples))], statistic, draws, seed)

    assert (found.low, found.high) == ends(gaps)
    assert found.p >= min(1, 2 * min(sum(g <= 0 for g in gaps), sum(g >= 0 for g in gaps)) / draws)


def test_one_sample_alone_starts_a_fresh_stream():
    values = [5.0, 1.0, 8.0, 3.0, 13.0, 2.0, 21.0, 34.0]
    [drawn] = resample([np.array(values)], "median", 500, 9)
    assert bounds(drawn) == ends([median for [median] in plain_loop([values], "median", 500, 9)])


def test_several_pairs_are_each_resampled_within_their_own_cells():
    a, b, c, d = [1.0, 4.0, 2.0], [5.0, 3.0, 9.0, 7.0], [100.0, 130.0], [120.0, 160.0, 110.0]
    gaps = [(x[1] - x[0] + x[3] - x[2]) / 2 for x in plain_loop([a, b, c, d], "median", 800, 2)]
    found = compare_pairs([(np.array(a), np.array(b)), (np.array(c), np.array(d))], "median", 800, 2)
    assert (found.gap, found.low, found.high) == (4.5, *ends(gaps))


def test_rounding_noise_is_not_a_gap():
    found = compare_pairs([(np.full(10, 0.3), np.full(10, 0.1 + 0.2))], "median", 200, 1)
    assert found == (0, 0, 0, 1, False)


@pytest.mark.parametrize(
    ("size", "ends"), [(1, (1, 1)), (5, (1, 5)), (10, (2, 9)), (20, (6, 15)), (30, (10, 21))]
)
def test_a_medians_interval_has_the_ranks_of_the_sign_test(size, ends):
    assert median_bounds(np.arange(size, 0.0, -1)) == ends
