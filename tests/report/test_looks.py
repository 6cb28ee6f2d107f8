import pytest
from msgspec.structs import replace

from tests.report.made import Written, cell, noisy, row
from trysquare.archive.records import Stop
from trysquare.report.gate import decide

LOOKS = (5, 10, 15, 20, 30, 40)


def stopped(folder, rows, *stops, **settings):
    return Written(folder, rows, {"stops": [Stop(*stop) for stop in stops]}, looks=LOOKS, **settings)


def test_a_cell_is_compared_with_the_references_runs_up_to_its_own_stop(tmp_path):
    rows = [*cell("base", 5, 40), *cell("bad", 0, 5), *cell("long", 9, 40)]
    written = stopped(tmp_path, rows, ("bad", 5, "established"), better="lower")
    gap = written.gap("bad")
    assert (gap["gap"], gap["repetitions"], gap["established"]) == (-1, 5, True)
    assert written.gap("long")["repetitions"] == 40
    assert "0/5 against 5/5" in written.finding
    assert "tends to look larger" in written.caveats
    assert all("at 5, its gap was established" in page for page in (written.md, written.html))
    assert decide(written.experiment, written.measures, written.archive, "bad").passed


def test_marks_intervals_and_p_allow_for_the_looks_on_every_measure(tmp_path):
    rows = noisy({"base": 0.3, "new": 0.6}, 20, seed=3)
    fixed, looked = Written(tmp_path, rows), stopped(tmp_path, rows)
    for measure in ("tests", "in", "duration"):
        plain, repeated = fixed.gap("new", measure), looked.gap("new", measure)
        assert repeated["gap"] == plain["gap"]
        assert repeated["low"] < plain["low"] < plain["high"] < repeated["high"]
        assert repeated["p"] > plain["p"] or plain["p"] == 1
    rows = [*cell("base", 10, 10), *cell("new", 5, 10)]
    assert Written(tmp_path, rows).gap("new")["established"]
    assert not stopped(tmp_path, rows).gap("new")["established"]


def test_runs_past_a_stop_or_between_two_looks_are_in_no_gap(tmp_path):
    rows = [*cell("base", 40, 40), *cell("bad", 0, 40), *cell("dropped", 9, 17), *cell("barely", 0, 3)]
    written = stopped(tmp_path, rows, ("bad", 5, "established"))
    assert {gap["cell"]: gap["repetitions"] for gap in written.json["gaps"]} == {"bad": 5, "dropped": 15}


def test_factors_are_left_out_and_the_report_says_so(tmp_path):
    rows = noisy(dict.fromkeys(["a / x", "a / y", "b / x", "b / y"], 0.5), 5)
    written = stopped(tmp_path, rows, axes={"one": ("a", "b"), "two": ("x", "y")})
    assert written.json["factors"] == []
    assert "Factors are left out" in written.caveats


def test_without_looks_the_report_has_no_word_of_them(tmp_path):
    written = Written(tmp_path, noisy({"base": 0.3, "new": 0.6}, 10))
    assert "look" not in written.md + str(written.json)


def test_two_perfect_scores_rule_out_far_less_than_their_interval_suggests(tmp_path):
    rows = [*cell("base", 10, 10), *cell("new", 10, 10)]
    written = Written(tmp_path, rows)
    assert (written.gap("new")["low"], written.gap("new")["high"]) == (0, 0)
    assert "rule out a gap below -35 or above +35 pts" in written.finding
    assert stopped(tmp_path, rows).json["limits"][0]["high"] > written.json["limits"][0]["high"] + 0.1


@pytest.mark.parametrize(
    "rows",
    [
        [*cell("base", 1, 3), *cell("new", 2, 3)],
        [row(name, n, tests=n) for name in ("base", "new") for n in range(5)],
    ],
)
def test_too_few_runs_rule_out_nothing(tmp_path, rows):
    written = Written(tmp_path, rows)
    assert written.json["limits"] == [{"cell": "new", "low": None, "high": None}]
    assert "nothing yet" in written.md


def test_every_inconclusive_cell_and_no_other_says_what_it_rules_out(tmp_path):
    rows = [
        row(name, n, tests=10 * n + at)
        for name, at in zip("rabcde", (0, 1, 2, 3, 4, 900), strict=True)
        for n in range(9)
    ]
    written = Written(tmp_path, rows)
    assert [limit["cell"] for limit in written.json["limits"]] == list("abcd")
    assert "a gap below -59 or above +61" in written.html


def test_a_suite_rules_out_less_with_fewer_tasks(tmp_path):
    def reach(tasks):
        rows = [
            replace(made, task=f"t{n}") for n in range(tasks) for made in (*cell("a", 1, 1), *cell("b", 1, 1))
        ]
        return Written(tmp_path, rows).json["limits"][0]["high"]

    assert reach(8) > 0.4 > 0.15 > reach(50) > 0
