from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.report import made
from tests.report.made import cell, row
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.report.gate import decide

NO_RUNS = Archive(Path(__file__).with_name("no-such-archive"))


def gate(rows, name="new", **verdict):
    return decide(made.experiment(rows, **{"better": "higher"} | verdict), made.measures(rows), NO_RUNS, name)


@pytest.mark.parametrize(
    ("passed", "better", "answer", "words"),
    [
        (10, "higher", True, "is better than “base” on tests: 10/10 against 2/10"),
        (10, "lower", False, "is worse than"),
        (5, "higher", False, "is not shown to be better than"),
    ],
)
def test_only_a_cell_established_better_passes(passed, better, answer, words):
    decision = gate([*cell("base", 2, 10), *cell("new", passed, 10)], better=better)
    assert decision.passed is answer
    assert words in decision.why


@pytest.mark.parametrize(("runs", "answer"), [(3, False), (5, False), (50, True)])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_two_perfect_scores_pass_a_margin_only_with_enough_runs(runs, answer, better):
    passed = runs if better == "higher" else 0
    rows = [*cell("base", passed, runs), *cell("new", passed, runs)]
    assert gate(rows, margin=0.1, better=better).passed is answer


@pytest.mark.parametrize(("better", "answer"), [("higher", False), ("lower", True)])
def test_a_margin_is_counted_in_the_worse_direction(better, answer):
    assert gate([*cell("base", 30, 40), *cell("new", 18, 40)], margin=0.1, better=better).passed is answer


@pytest.mark.parametrize(("runs", "margin", "answer"), [(6, 5, True), (6, 4, False), (5, 1000, False)])
def test_a_margin_on_a_number_is_in_its_own_unit(runs, margin, answer):
    rows = [row(name, n, tests=start + n) for name, start in [("base", 20), ("new", 22)] for n in range(runs)]
    assert gate(rows, margin=margin, better="lower").passed is answer


@pytest.mark.parametrize(("tasks", "answer"), [(8, False), (45, True)])
def test_in_a_suite_a_margin_takes_tasks_and_not_repetitions(tasks, answer):
    rows = [r for task in range(tasks) for name in ("base", "new") for r in cell(name, 10, 10, f"t{task}")]
    assert gate(rows, margin=0.1).passed is answer


@pytest.mark.parametrize("margin", [None, 0.5])
def test_a_cell_that_passes_by_delivering_less_does_not_pass_the_gate(margin):
    rows = [*cell("base", 5, 20, ok=True), *(row("new", n, tests=n < 10, ok=n < 10) for n in range(20))]
    decision = gate(rows, validity=("ok",), margin=margin)
    assert not decision.passed
    assert "10/20 runs of “new”" in decision.why


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"better": None}, "Add better"),
        ({"name": "nwe"}, "Did you mean 'new'"),
        ({"name": "base"}, "is the reference"),
        ({"margin": 10}, "0.1 for 10 points"),
    ],
)
def test_a_gate_with_no_clear_question_is_refused(settings, words):
    with pytest.raises(Refusal, match=words):
        gate([*cell("base", 2, 10), *cell("new", 10, 10)], **settings)


def test_an_incomplete_matrix_is_refused_however_clear_it_looks():
    with pytest.raises(Refusal, match="1 run not run yet"):
        gate([*cell("base", 0, 10), *cell("new", 10, 10), replace(row("new", 10), state="missing")])
