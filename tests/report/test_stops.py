from tests.report.made import Written, cell, noisy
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
    assert all("it was shown to differ from the reference" in page for page in (written.md, written.html))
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


def test_two_perfect_scores_get_an_interval_with_a_width_which_looks_widen(tmp_path):
    rows = [*cell("base", 10, 10), *cell("new", 10, 10)]
    written = Written(tmp_path, rows)
    assert "10/10 against 10/10 (0 pts, 95% interval -34 to +34)" in written.finding
    assert written.json["limits"] == [{key: written.mean("new")[key] for key in ("cell", "low", "high")}]
    assert stopped(tmp_path, rows).mean("new")["high"] > written.mean("new")["high"] + 0.1
