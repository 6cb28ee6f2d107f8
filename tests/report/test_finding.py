"""What the finding and the gate make of matrices that could mislead."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.report.made import Written, cell, row
from trysquare.archive.records import Attempt, Usage
from trysquare.report.gate import decide
from trysquare.spec.model import Run

TODAY = datetime(2030, 2, 1, tzinfo=UTC)
TASKS = [f"t{n}" for n in range(8)]


def gate(written, name="new"):
    return decide(written.experiment, written.measures, written.archive, name)


def scored(name, values, task=None, **more):
    return [row(name, n, task, tests=value, **more) for n, value in enumerate(values)]


def priced(name, costs, tasks=(None,)):
    return [row(name, n, task, cost=cost, tests=True) for task in tasks for n, cost in enumerate(costs)]


@pytest.mark.parametrize(
    ("good", "bad", "better"),
    [
        (True, False, "higher"),
        (False, True, "lower"),
        (True, False, None),
        (1, 0, "higher"),
        (2.5, 9, "lower"),
    ],
)
@pytest.mark.parametrize("margin", [None, 0.1])
def test_unjudged_runs_cannot_make_a_winner(tmp_path, good, bad, better, margin):
    rows = [*scored("base", [good] * 6 + [bad] * 14), *scored("new", [good] * 9 + [None] * 11)]
    written = Written(tmp_path, rows, better=better, margin=margin)
    assert written.claims == set()
    assert "These gaps may be chance" in written.finding
    assert not better or not gate(written).passed


def test_a_claim_stands_if_it_holds_with_the_runs_that_were_left_out_counted_against_it(tmp_path):
    rows = [*cell("base", 1, 20), *scored("new", [True] * 15 + [None] * 5)]
    written = Written(tmp_path, rows, better="higher")
    assert written.json["claims"] == [
        {"cell": "new", "measure": "tests", "direction": "higher", "over": "these_tasks"}
    ]
    assert "15/20 against 1/20" in written.finding
    assert "counted against their cell" in gate(written).why
    assert gate(written).passed


def test_runs_left_out_of_the_reference_cannot_make_a_winner_either(tmp_path):
    rows = [*scored("base", [True] * 8 + [None] * 12), *cell("new", 20, 20)]
    written = Written(tmp_path, rows, better="higher")
    assert (written.claims, gate(written).passed) == (set(), False)


@pytest.mark.parametrize("good", [True, 1.0, 100])
@pytest.mark.parametrize(("idle", "passes"), [(0, True), (5, False)])
def test_tasks_on_which_a_cell_does_nothing_count_against_its_margin(tmp_path, good, idle, passes):
    rows = [
        row(name, 0, f"t{n}", tests=good, delivered=name == "base" or n >= idle)
        for n in range(45)
        for name in ("base", "new")
    ]
    written = Written(tmp_path, rows, better="higher", validity=("delivered",), margin=0.1 * good)
    assert written.mean("new")["gap"] == pytest.approx(-good * idle / 45)
    assert gate(written).passed == passes
    assert good is not True or ("-11 pts" in gate(written).why) != passes


def test_tasks_that_all_gain_a_little_do_not_rule_out_a_rare_loss(tmp_path):
    rows = [
        r for task in TASKS for name, passed in (("base", 2), ("new", 3)) for r in cell(name, passed, 5, task)
    ]
    written = Written(tmp_path, rows, better="higher", margin=0.1)
    assert (written.claims, gate(written).passed) == ({("new", "tests", "higher")}, False)


def test_giving_up_on_a_few_runs_does_not_make_a_cell_cheaper(tmp_path):
    rows = [row("base", n, cost=1 if n < 17 else 5, tests=True, ok=True) for n in range(20)]
    rows += [row("new", n, cost=0.9 if n < 17 else 0.01, tests=True, ok=n < 17) for n in range(20)]
    written = Written(tmp_path, rows, validity=("ok",))
    assert (written.claims, written.mean("new", "cost")["lead"]) == (set(), True)


def test_the_finding_says_that_a_cells_tests_timed_out(tmp_path):
    rows = [*cell("base", 10, 10), *(replace(r, timed_out=["tests"]) for r in cell("new", 0, 10))]
    assert "The test command timed out in 10 runs (10 in “new”)" in Written(tmp_path, rows).finding


def test_the_report_says_by_cell_which_runs_overflowed_were_refused_or_ran_out_of_memory(tmp_path):
    causes = ["overflow", "overflow", "refusal", "memory"]
    rows = [replace(r, ending="limit", cause=c) for r, c in zip(cell("new", 0, 4), causes, strict=True)]
    written = Written(tmp_path, [*cell("base", 4, 4), *rows])
    for words in ("2 runs overflowed", "1 run ended with the model's refusal", "1 run hit the memory limit"):
        assert any(line.startswith(words) and "in “new”" in line for line in written.json["caveats"])
    assert "| cell | finished | memory | overflow | refusal |" in written.md
    assert "| new | 0 | 1 | 2 | 1 |" in written.md


@pytest.mark.parametrize("tasks", [[None], TASKS])
@pytest.mark.parametrize("margin", [None, 0.1])
@pytest.mark.parametrize(
    ("then", "words"),
    [
        ({"started": TODAY - timedelta(31)}, "the reference ran 31 days before it"),
        ({"cli_version": "1"}, "the reference ran with claude 1 and it with 2"),
        ({"model_answered": "m-1"}, "the reference was answered by m-1 and it by m-2"),
    ],
)
def test_nothing_is_claimed_or_passed_against_a_reference_that_drifted(tmp_path, tasks, margin, then, words):
    now = {"started": TODAY, "cli": "claude", "cli_version": "2", "model": "m", "model_answered": "m-2"}
    rows = [replace(r, **now | then) for task in tasks for r in cell("the base", 0, 10, task, cost=2)]
    rows += [replace(r, **now) for task in tasks for r in cell("new", 10, 10, task, cost=1)]
    written = Written(tmp_path, rows, better="higher", margin=margin)
    assert written.claims == set()
    assert not any(gap["established"] or gap.get("lead") for gap in written.json["gaps"])
    assert not gate(written).passed
    for text in (written.finding, gate(written).why):
        assert words in text
        assert "trysquare run --overwrite 'the base' --overwrite new" in text


def test_interleaved_runs_are_compared_however_long_they_took_and_the_report_gives_the_dates(tmp_path):
    rows = [
        replace(r, started=TODAY + timedelta(3 * r.repetition))
        for r in (*cell("base", 0, 9), *cell("new", 9, 9))
    ]
    written = Written(tmp_path, rows, better="higher")
    assert gate(written).passed
    assert written.json["setup"]["dates"] == "2030-02-01 to 2030-02-25"
    assert all("18 runs · 2030-02-01 to 2030-02-25" in page for page in (written.md, written.html))


def test_a_suites_cost_is_the_ratio_of_what_was_paid(tmp_path):
    written = Written(
        tmp_path, [*priced("base", [1, 1, 1], TASKS[:6]), *priced("new", [0.8, 0.8, 5], TASKS[:6])]
    )
    assert written.claims == {("new", "cost", "higher")}
    assert "Costlier: “new” (\u00d72.20)." in written.finding
    assert "| new | cost | 18 | 39.6 | 2.2 | 2.2 | \u00d72.20 (" in written.md


def test_one_very_costly_run_does_not_hide_that_every_run_costs_more(tmp_path):
    rows = [*priced("base", [1, 1.1, 0.9] * 3), *priced("new", [3, 3.2, 2.8, 3.1] * 2 + [30])]
    assert Written(tmp_path, rows).claims == {("new", "cost", "higher")}


def test_a_cheap_typical_run_is_not_a_saving_when_the_mean_is_higher(tmp_path):
    written = Written(tmp_path, [*priced("base", [1] * 20), *priced("new", [0.8] * 17 + [5] * 3)])
    assert (written.gap("new", "cost")["established"], written.claims) == (True, set())
    assert "cost" not in written.finding
    assert "points the other way than the mean: “new” on cost (mean \u00d71.43)" in written.caveats


@pytest.mark.parametrize("tasks", [[None], TASKS])
@pytest.mark.parametrize("price", [None, 0.0])
def test_nothing_is_claimed_about_money_where_a_run_lacks_its_price(tmp_path, tasks, price):
    rows = [*priced("base", [1] * 20, tasks), *priced("new", [0.5] * 12 + [price] * 8, tasks)]
    rows += priced("small", [0.5] * 20, tasks)
    rows = [
        r if r.usage.cost else replace(r, usage=replace(r.usage, input=3000), ending="timeout") for r in rows
    ]
    written = Written(tmp_path, rows)
    assert written.claims == {("new", "in", "higher"), ("small", "cost", "lower")}
    assert "nothing is claimed about money" in written.caveats
    assert f"| at least {6 * len(tasks)} | n/a | n/a |" in written.md
    assert "| new | tokens in |" in written.md


@pytest.mark.parametrize(("price", "mean"), [(1.5, 2), (None, None)])
def test_failed_attempts_are_paid_for_so_they_can_undo_a_saving_but_make_no_claim(tmp_path, price, mean):
    rows = [*priced("base", [1] * 10), *priced("new", [0.5] * 10)]
    failed = [
        Attempt(Run(r.id, "new", r.repetition), 1, "crashed", usage=Usage(9, cost=price)) for r in rows[10:]
    ]
    refused = [replace(attempt, usage=Usage()) for attempt in failed]
    assert Written(tmp_path, rows, {"failed_attempts": refused}).claims == {("new", "cost", "lower")}
    written = Written(tmp_path, rows, {"failed_attempts": failed})
    [spend] = [one for one in written.json["spend"] if (one["cell"], one["measure"]) == ("new", "cost")]
    assert (written.claims, spend["runs"], spend["mean"]) == (set(), 10, mean)


def test_the_cost_of_a_solved_task_counts_the_runs_that_solved_nothing(tmp_path):
    rows = [
        *cell("base", 0, 10, cost=1, ok=True),
        *(row("new", n, cost=1, tests=n < 5, ok=n > 0) for n in range(10)),
    ]
    spend = Written(tmp_path, rows, validity=("ok",)).json["spend"]
    assert [(one["total"], one["per_solved"]) for one in spend if one["measure"] == "cost"] == [
        (10, None),
        (10, 2.5),
    ]


@pytest.mark.parametrize("top", [1, 1.0, 100])
@pytest.mark.parametrize("failures", [0, 1, 5])
def test_a_reward_given_as_a_number_is_held_to_its_mean(tmp_path, top, failures):
    rows = [*scored("base", [top] * 20), *scored("new", [0] * failures + [top] * (20 - failures))]
    written = Written(tmp_path, rows, better="higher", margin=0.01 * top)
    assert written.mean("new")["gap"] == pytest.approx(-top * failures / 20)
    assert not gate(written).passed


def test_a_star_that_does_not_survive_the_number_of_cells_is_a_lead(tmp_path):
    rows = [*cell("base", 2, 10), *cell("new", 8, 10)]
    assert gate(Written(tmp_path, rows, better="higher")).passed
    written = Written(tmp_path, rows + [r for name in "abcd" for r in cell(name, 2, 10)], better="higher")
    assert (written.gap("new")["established"], written.claims, gate(written).passed) == (True, set(), False)
    [leads] = [
        sentence for sentence in written.json["finding"] if sentence.startswith("These gaps may be chance")
    ]
    assert "“new” on tests (+60 pts)" in leads
    assert written.mean("new")["low"] < 0


def test_the_finding_names_every_claim(tmp_path):
    names = list("abcdefghi")
    rows = [*cell("base", 0, 12, cost=2), *(r for name in names for r in cell(name, 12, 12, cost=1))]
    written = Written(tmp_path, rows)
    assert written.claims == {
        (name, *claim) for name in names for claim in (("tests", "higher"), ("cost", "lower"))
    }
    assert [written.finding.count(f"“{name}”") for name in names] == [2] * len(names)


def test_an_unsettled_suite_gives_its_scores_and_one_interval_that_includes_zero(tmp_path):
    rows = [
        row(name, 0, task, tests=name == "new" or task < "t3") for task in TASKS for name in ("base", "new")
    ]
    written = Written(tmp_path, rows)
    assert "100% against 37.5% over 8 tasks" in written.finding
    assert written.finding.count("95% interval") == 1
    assert written.gap("new") == written.mean("new")
    assert (written.claims, written.gap("new")["low"] <= 0) == (set(), True)
