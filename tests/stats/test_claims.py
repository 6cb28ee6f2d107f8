"""The promises about claims, on the benchmark's seeded worlds with fewer trials."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import claims as benchmark
from tests.report import made
from trysquare.archive.folder import Archive
from trysquare.report.analysis import Analysis
from trysquare.report.gate import decide
from trysquare.stats.looks import take


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("trials", "cells", "tasks", "repetitions", "number"),
    [
        (100, 6, 0, 10, False),
        (100, 2, 12, 3, False),
        slow(1000, 2, 0, 10, False),
        slow(1000, 2, 12, 3, True),
        slow(500, 6, 0, 40, True),
        slow(500, 6, 30, 1, False),
        slow(300, 24, 0, 10, False),
        slow(300, 24, 12, 3, True),
    ],
)
def test_equal_cells_get_a_claim_at_most_one_time_in_twenty_in_each_family(
    trials, cells, tasks, repetitions, number
):
    assert max(benchmark.false_claims(trials, cells, tasks, repetitions, number)) <= 0.05


def test_a_true_saving_of_forty_percent_over_twelve_tasks_is_claimed():
    assert benchmark.savings_claimed(40, spread=0.3) >= 0.95
    assert benchmark.savings_claimed(60) >= 0.75


@pytest.mark.slow
def test_a_suites_interval_covers_when_most_tasks_always_pass_or_always_fail():
    chance = np.random.default_rng(1)
    ease = chance.normal(0, 4, (60, 1, 1)) + chance.normal([[0], [1]], 2, (60, 2, 1))
    passed = chance.logistic(size=(60, 2, 5)) < ease
    assert benchmark.coverage(trials_of(passed, "passed"), "passed", 100, 10, 3)[:, 0].min() >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "repetitions"), [(10, 1), (20, 3)])
def test_an_interval_on_spend_covers_what_it_is_about_when_one_run_outweighs_all_others(tasks, repetitions):
    chance = np.random.default_rng(1)
    tokens = chance.lognormal(chance.normal(10, 0.7, (60, 2, 1)), 0.54, (60, 2, 5)).round()
    tokens[0, 1, 0] *= 1000
    stated, _, all_tasks = benchmark.coverage(
        trials_of(tokens, "tokens_in"), "tokens_in", 300, tasks, repetitions
    ).T
    assert stated.min() >= 0.93 > all_tasks.max()


def trials_of(values, column):
    trials = [(task, system, values[task, system, n]) for task, system, n in np.ndindex(values.shape)]
    return pd.DataFrame(trials, columns=["task", "system", column])


@pytest.mark.parametrize("cells", [2, 5])
def test_the_finding_the_gate_and_a_look_decide_alike(tmp_path, cells):
    chance, archive, answers = np.random.default_rng(cells), Archive(tmp_path), []
    for _ in range(25):
        rows = [
            made.row(str(cell), n, tests=None if chance.random() < 0.05 else bool(chance.random() < rate))
            for n in range(20)
            for cell, rate in enumerate([0.2] + [0.75] * (cells - 1))
        ]
        experiment, measures = made.experiment(rows, looks=(10, 20, 40), better="higher"), made.measures(rows)
        claimed = any(gap.cell == "1" for gap in Analysis(experiment, measures, archive).claims)
        assert decide(experiment, measures, archive, "1").passed == claimed
        assert (take(experiment, rows, "1", 20).why == "established") == claimed
        answers.append(claimed)
    assert set(answers) == {True, False}
