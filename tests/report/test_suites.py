import pytest

from tests.report.made import Written, cell


def suite(scores, runs=10):
    """`scores` gives, for each task, the runs that pass in the reference and in the cell."""
    return [
        r
        for task, pair in enumerate(scores)
        for name, passed in zip(("base", "rule"), pair, strict=True)
        for r in cell(name, passed, runs, f"t{task}")
    ]


def test_one_task_with_a_large_effect_among_seven_with_none_earns_no_star(tmp_path):
    gap = Written(tmp_path, suite([(0, 40)] + [(20, 20)] * 7, 40)).gap("rule")
    assert (gap["gap"], gap["tasks"], gap["established"]) == (1 / 8, 8, False)


def test_a_small_gain_on_every_task_earns_a_star_however_unequal_the_tasks(tmp_path):
    written = Written(tmp_path, suite([(n, n + 1) for n in range(8)]))
    assert (written.gap("rule")["gap"], written.gap("rule")["established"]) == (pytest.approx(0.1), True)
    assert "| base | 28/80 |" in written.md
    assert "| t3 | 3/10 | 4/10 |" in written.md
    assert written.json["task_gaps"] == []


def test_each_task_weighs_the_same_whatever_its_number_of_runs(tmp_path):
    rows = [
        *cell("base", 0, 2, "a"),
        *cell("rule", 2, 2, "a"),
        *cell("base", 9, 9, "b"),
        *cell("rule", 9, 9, "b"),
    ]
    assert Written(tmp_path, rows).gap("rule")["gap"] == 0.5


def test_costs_are_ratios_of_means_so_a_long_task_weighs_as_it_does_on_the_bill(tmp_path):
    sizes = {"a": (100, 10), "b": (900, 1990)}
    rows = [
        r
        for task, pair in sizes.items()
        for name, tokens in zip(("base", "rule"), pair, strict=True)
        for r in cell(name, 1, 2, task, tokens=tokens)
    ]
    written = Written(tmp_path, rows)
    assert (written.gap("rule", "in")["kind"], written.gap("rule", "in")["gap"]) == (
        "ratio",
        pytest.approx(2),
    )
    assert "| rule | \u00d72.00 o |" in written.md


def test_a_cost_whose_mean_is_zero_is_compared_by_difference(tmp_path):
    rows = [*cell("base", 1, 2, "a", duration=0.0), *cell("rule", 1, 2, "a", duration=4.0)]
    gap = Written(tmp_path, rows).gap("rule", "duration")
    assert (gap["kind"], gap["gap"], gap["tasks"]) == ("mean", 4, 1)


def test_with_too_few_tasks_the_report_says_so_and_gives_each_ones_gaps(tmp_path):
    written = Written(tmp_path, suite([(0, 10), (1, 10), (5, 6)]))
    own = [(g["task"], g["established"]) for g in written.json["task_gaps"] if g["measure"] == "tests"]
    assert own == [("t0", True), ("t1", True), ("t2", False)]
    assert not written.gap("rule")["established"]
    assert "Too few tasks" in written.finding


def test_tasks_that_every_cell_passes_or_fails_are_named(tmp_path):
    written = Written(tmp_path, suite([(10, 10), (0, 0), (0, 10), (10, 10)]))
    assert "always passes 2 tasks: t0 and t3. Every cell always fails 1 task: t1." in written.md


def test_a_task_that_one_side_never_delivers_is_left_out_of_the_pairing_and_said_to_be(tmp_path):
    rows = suite([(2, 8)] * 7)
    for r in rows:
        r.metrics["delivered"] = (r.cell, r.task) != ("rule", "t0")
    written = Written(tmp_path, rows, validity=("delivered",))
    assert written.gap("rule")["tasks"] == 6
    assert "Of 7 tasks" in written.caveats


def test_a_cell_that_delivers_less_on_every_task_gets_no_star(tmp_path):
    rows = suite([(2, 5)] * 8)
    for r in rows:
        r.metrics["delivered"] = r.cell == "base" or r.repetition < 5
    gap = Written(tmp_path, rows, validity=("delivered",)).gap("rule")
    assert (gap["withheld"], gap["established"]) == (True, False)


def test_fewer_tasks_give_a_wider_interval(tmp_path):
    few, many = (Written(tmp_path, suite([(1, 1)] * tasks, 1)).gap("rule")["high"] for tasks in (8, 50))
    assert few > 0.3 > 0.1 > many > 0


def test_a_factor_in_a_suite_averages_its_pairs_on_each_task(tmp_path):
    cells = {"a / x": (0, 100), "a / y": (1, 300), "b / x": (1, 100), "b / y": (4, 700)}
    rows = [
        r
        for task in "abcdefg"
        for name, (n, used) in cells.items()
        for r in cell(name, n, 4, task, tokens=used)
    ]
    written = Written(tmp_path, rows, axes={"one": ("a", "b"), "two": ("x", "y")})
    effects = [written.gap("b", measure, "factors") for measure in ("tests", "in")]
    assert [(gap["gap"], gap["established"]) for gap in effects] == [(0.5, True), (pytest.approx(2), True)]
