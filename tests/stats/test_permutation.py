import itertools

import numpy as np
import pytest
from scipy import stats

from trysquare.stats.permutation import mean_test, rank_test, sign_test


def tail_of(null, observed, centre=0):
    excess = np.abs(np.asarray(null) - centre) - abs(observed - centre)
    return (excess > 1e-9).mean(), (np.abs(excess) <= 1e-9).mean()


@pytest.mark.parametrize("sizes", [(1, 9), (3, 3), (4, 7), (8, 5), (7, 7)])
@pytest.mark.parametrize("levels", [2, 3, 6, 1000])
def test_the_rank_test_counts_every_relabelling_as_scipy_does(sizes, levels):
    values = np.random.default_rng([levels, *sizes]).integers(levels, size=sum(sizes)).astype(float)
    ranks = stats.rankdata(values)
    first, second = ranks[: sizes[0]], ranks[sizes[0] :]
    null = [sum(chosen) for chosen in itertools.combinations(ranks, sizes[1])]

    found = rank_test([(values[: sizes[0]], values[sizes[0] :])])

    assert found == pytest.approx(tail_of(null, second.sum(), sizes[1] * ranks.mean()))
    if min(sizes) > 1:
        scipys = stats.permutation_test(
            (first, second),
            lambda _, cell, axis: np.abs(cell.sum(axis) - sizes[1] * ranks.mean()),
            n_resamples=np.inf,
            alternative="greater",
        )
        assert found.p == pytest.approx(scipys.pvalue)


@pytest.mark.parametrize("sizes", [(40, 40), (5, 40), (40, 23), (2, 300)])
def test_it_is_still_exact_at_forty_runs_a_side(sizes):
    chance = np.random.default_rng(1)
    reference, cell = chance.normal(size=sizes[0]), chance.normal(0.5, size=sizes[1])
    exact = stats.mannwhitneyu(reference, cell, method="exact").pvalue
    assert rank_test([(reference, cell)]).p == pytest.approx(exact)


def test_rates_are_exact_at_any_size():
    reference, cell = (np.arange(5000) < passed for passed in (2500, 2600))
    exact = stats.fisher_exact([[2500, 2500], [2600, 2400]]).pvalue
    assert rank_test([(reference.astype(float), cell.astype(float))]).p == pytest.approx(exact)


def test_large_samples_get_the_normal_approximation_corrected_for_ties():
    chance = np.random.default_rng(2)
    reference, cell = chance.poisson(5, 5000).astype(float), chance.poisson(5.1, 4000).astype(float)
    expected = stats.mannwhitneyu(reference, cell, method="asymptotic", use_continuity=False).pvalue
    assert rank_test([(reference, cell)]).mid_p == pytest.approx(expected)


@pytest.mark.parametrize("levels", [2, 5])
def test_with_several_pairs_runs_change_sides_only_within_their_pair(levels):
    chance = np.random.default_rng(3)
    pairs = [
        tuple(chance.integers(levels, size=n).astype(float) for n in sizes) for sizes in [(4, 4), (3, 5)]
    ]
    pooled = [np.concatenate(pair) for pair in pairs]
    scores = pooled if levels == 2 else [stats.rankdata(values) for values in pooled]
    sums = [[sum(c) for c in itertools.combinations(s, n)] for s, n in zip(scores, (4, 5), strict=True)]
    null = np.add.outer(*sums).ravel()

    assert rank_test(pairs) == pytest.approx(
        tail_of(null, scores[0][4:].sum() + scores[1][3:].sum(), null.mean())
    )


@pytest.mark.parametrize(
    "gaps", [[0.0, 0.0], [1.0], [0.2, -0.2], [0.2, 0.4, 0, -0.2, 0.6, 0.2, 1, 0.1 + 0.2, -0.3]]
)
def test_the_sign_test_counts_every_flip(gaps):
    null = [np.dot(signs, gaps) for signs in itertools.product((-1, 1), repeat=len(gaps))]
    assert sign_test(np.array(gaps)) == pytest.approx(sum(tail_of(null, sum(gaps))))


def test_the_sign_test_is_exact_for_many_tasks():
    assert sign_test(np.repeat([1.0, -1.0], [130, 100])) == pytest.approx(stats.binomtest(130, 230).pvalue)


@pytest.mark.parametrize("sizes", [(4, 4), (3, 8), (7, 5)])
def test_the_test_of_means_counts_every_relabelling(sizes):
    values = np.append(np.random.default_rng(sizes).integers(9, size=sum(sizes) - 2), [0, 8]).astype(float)
    null = [sum(chosen) for chosen in itertools.combinations(values, sizes[1])]
    expected = sum(tail_of(null, values[sizes[0] :].sum(), sizes[1] * values.mean()))
    assert mean_test(values[: sizes[0]], values[sizes[0] :]) == pytest.approx(expected)
