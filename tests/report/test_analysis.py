import pytest
from msgspec.structs import replace

from tests.report.made import Written, cell, noisy, row
from trysquare.archive.records import Usage
from trysquare.errors import Refusal
from trysquare.report import numbers

CLEAR = [*cell("base", 1, 10), *cell("rule", 10, 10, tokens=2000)]


def test_a_gap_is_a_fraction_in_json_and_points_in_the_table(tmp_path):
    written = Written(tmp_path, CLEAR)
    gap = written.gap("rule")
    assert (gap["gap"], gap["high"], gap["established"]) == (0.9, 1, True)
    assert "| rule | +1 000 * | +100 * | 0 o | 0 o | +90 pts * |" in written.md
    assert "| base | 1/10 |" in written.md


@pytest.mark.parametrize(("better", "word"), [(None, "higher"), ("higher", "better"), ("lower", "worse")])
def test_the_finding_says_better_or_worse_only_when_the_scenario_says_which_is_which(tmp_path, better, word):
    written = Written(tmp_path, CLEAR, better=better)
    assert written.json["finding"][0] == f"“rule” is {word} than “base” on tests."
    assert "10/10 against 1/10" in written.finding
    assert "More tokens in: “rule” (\u00d72.00)" in written.finding


def test_the_finding_claims_nothing_from_an_inconclusive_gap(tmp_path):
    written = Written(tmp_path, [*cell("base", 4, 10), *cell("rule", 7, 10)], better="higher")
    assert (
        written.json["finding"][0]
        == "“rule” scored 7/10 on tests and “base” 4/10, but that gap is not yet certain."
    )
    assert "better" not in written.finding
    assert "+30 pts o" in written.md


def test_three_runs_a_side_are_said_to_be_too_few(tmp_path):
    written = Written(tmp_path, [*cell("base", 0, 3), *cell("rule", 3, 3, tokens=10**6)])
    assert not any(gap["established"] for gap in written.json["gaps"])
    assert "Too few runs" in written.finding


def test_a_cell_that_rarely_delivers_gets_no_star_for_being_cheap(tmp_path):
    rows = [row("base", n, tokens=9000 + n, tests=True, delivered=True) for n in range(8)]
    rows += [row("lazy", n, tokens=100 + n, tests=True, delivered=n < 3) for n in range(8)]
    rows += [row("cheap", n, tokens=100 + n, tests=True, delivered=n < 7) for n in range(8)]
    written = Written(tmp_path, rows, validity=("delivered",))
    assert [written.gap(name, "in")["established"] for name in ("lazy", "cheap")] == [False, True]
    assert "keeps 3/8 runs of “lazy”, against 8/8 runs of “base”" in written.caveats
    assert "| lazy | 8/8 | 3/8 |" in written.md
    assert "| lazy | 3 | 101 (100 to 102) |" in written.md


def test_an_unjudged_run_leaves_the_denominator(tmp_path):
    rows = [*cell("base", 2, 4), row("base", 4, tests=None), *cell("rule", 4, 4)]
    written = Written(tmp_path, rows)
    assert "| base | 2/4 |" in written.md
    assert written.gap("rule")["gap"] == 0.5
    assert "tests could not be judged on 1 run" in written.caveats


@pytest.mark.parametrize("odd", ["false", 1, [True]])
def test_a_criterion_of_mixed_types_is_not_compared(tmp_path, odd):
    written = Written(tmp_path, [*CLEAR, row("rule", 10, tests=odd)])
    assert "No cell is compared on tests" in written.finding
    assert "tests" not in {gap["measure"] for gap in written.json["gaps"]}


def test_draws_and_seed_reach_every_table(tmp_path):
    rows = noisy({"a / x": 0.3, "a / y": 0.5, "b / x": 0.6, "b / y": 0.8}, 15)
    axes = {"one": ("a", "b"), "two": ("x", "y")}
    first, again, *others = (
        Written(tmp_path, rows, axes=axes, draws=draws, seed=seed).json
        for draws, seed in [(100, 1), (100, 1), (100, 2), (300, 1)]
    )
    assert first == again
    assert all(first[table] != other[table] for other in others for table in ("costs", "gaps", "factors"))
    assert (others[1]["setup"]["draws"], others[0]["setup"]["seed"]) == ("300", "2")


@pytest.mark.parametrize(
    ("low", "high", "texts"),
    [(0.5, 0.53, ["0.50", "0.53", "+0.03"]), (1000.2, 1000.4, ["1 000.2", "1 000.4", "+0.2"])],
)
def test_close_medians_get_enough_digits_to_differ(tmp_path, low, high, texts):
    rows = [row(name, n, tests=value) for name, value in [("base", low), ("rule", high)] for n in range(5)]
    written = Written(tmp_path, rows)
    assert f"| base | {texts[0]} (n=5) |" in written.md
    assert f"| rule | {texts[1]} (n=5) |" in written.md
    assert f"| {texts[2]} * |" in written.md


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (0.125, "rate", "+12"),
        (-0.004, "rate", "-0.4"),
        (0.0, "rate", "0"),
        (1.002, "ratio", "\u00d71.002"),
        (0.0042, "ratio", "\u00d70.0042"),
        (0.00001234, "median", "+0.0000123"),
        (-12345.6, "median", "-12 346"),
    ],
)
def test_a_gap_that_is_not_nothing_never_reads_as_nothing(value, kind, text):
    assert numbers.difference(value, kind) == text


def test_an_incomplete_matrix_gets_scores_costs_and_what_is_missing_but_no_gaps(tmp_path):
    rows = [*CLEAR, replace(row("rule", 10), state="missing", usage=None, duration=None, ending=None)]
    written = Written(tmp_path, rows)
    assert (written.json["complete"], written.json["gaps"]) == (False, [])
    assert "1 run not run yet: 1 in “rule”" in written.finding
    assert "| rule | 10/10 |" in written.md
    assert "## Cost" in written.md
    assert "Gaps" not in written.md + written.html


@pytest.mark.parametrize("task", [None, "t"])
def test_a_matrix_with_no_valid_run_still_gets_a_report(tmp_path, task):
    rows = [replace(row(name, task=task), state="empty", ending="crashed") for name in ("base", "rule")]
    assert "2 runs with no result" in Written(tmp_path, rows).finding


@pytest.mark.parametrize("tasks", [[None], list("abcdef")])
@pytest.mark.parametrize("lazy", [["rule"], ["base"], ["base", "rule"]])
def test_a_cell_with_no_run_that_counts_is_not_compared(tmp_path, tasks, lazy):
    rows = [r for t in tasks for name in ("base", "rule") for r in cell(name, 2, 4, t, ok=name not in lazy)]
    written = Written(tmp_path, rows, validity=("ok",))
    assert written.json["gaps"] == []
    assert "No cell is compared" in written.finding


def test_tokens_in_include_cached_ones(tmp_path):
    rows = [replace(r, usage=Usage(1, 20, 300, 5)) for r in CLEAR]
    assert "| base | 10 | 321 (321 to 321) | 5 (5 to 5) |" in Written(tmp_path, rows).md


def test_an_agent_that_reports_no_usage_has_no_token_columns(tmp_path):
    written = Written(tmp_path, [replace(r, usage=None) for r in CLEAR])
    assert [gap["measure"] for gap in written.json["gaps"]] == ["duration", "tests"]


def test_a_run_with_no_usage_is_left_out_of_the_token_medians_only(tmp_path):
    written = Written(tmp_path, [replace(CLEAR[0], usage=None), *CLEAR[1:]])
    assert (
        "| base | 10 | 1 000 (1 000 to 1 000) (n=9) | 100 (100 to 100) (n=9) | 10 (10 to 10) |" in written.md
    )


def test_a_provider_that_reports_no_price_is_not_called_cheaper(tmp_path):
    rows = [*cell("base", 5, 10, cost=0.5), *cell("local", 5, 10, cost=0.0), *cell("small", 5, 10, cost=0.1)]
    gaps = Written(tmp_path, rows).json["gaps"]
    assert [gap["cell"] for gap in gaps if gap["measure"] == "cost"] == ["small"]


def test_a_metric_named_like_a_cost_stays_apart_from_it(tmp_path):
    rows = [row(name, n, turns=value) for name, value in [("base", 50), ("rule", 70)] for n in range(5)]
    written = Written(tmp_path, rows, criterion="turns")
    assert [written.gap("rule", name)["gap"] for name in ("turns", "metrics.turns")] == [0, 20]


def test_also_adds_metrics_to_the_gaps_without_calling_them_better(tmp_path):
    rows = [*cell("base", 5, 10, lines=40), *cell("rule", 5, 10, lines=4)]
    written = Written(tmp_path, rows, also=("lines",), better="higher")
    assert written.gap("rule", "lines")["gap"] == -36
    assert "Lower on lines: “rule” (-36)" in written.finding


def test_a_factor_pools_evidence_that_no_single_cell_has(tmp_path):
    passed = {"a / x": 1, "a / y": 2, "a / z": 3, "b / x": 3, "b / y": 5, "b / z": 6}
    rows = [r for name, count in passed.items() for r in cell(name, count, 6)]
    written = Written(tmp_path, rows, axes={"one": ("a", "b"), "two": ("x", "y", "z")})
    effect = written.gap("b", table="factors")
    assert (effect["axis"], effect["gap"], effect["established"]) == ("one", pytest.approx(8 / 18), True)
    assert not written.gap("b / x")["established"]


def test_an_excluded_cell_does_not_lend_one_axis_the_effect_of_another(tmp_path):
    rows = [*cell("a / x", 0, 8), *cell("b / x", 0, 8), *cell("b / y", 8, 8)]
    written = Written(tmp_path, rows, axes={"one": ("a", "b"), "two": ("x", "y")})
    assert [written.gap(value, table="factors")["gap"] for value in "by"] == [0, 1]


def test_an_unknown_reference_is_refused_with_the_near_one(tmp_path):
    with pytest.raises(Refusal, match="Did you mean 'base'"):
        Written(tmp_path, CLEAR, reference="bse")
