"""What the report, the gate and the plan say about a suite's own tasks."""

import re

import pytest
from msgspec.structs import replace

from tests.report import made
from tests.report.made import Written, cell, row
from trysquare import report
from trysquare.archive.folder import Archive
from trysquare.plan.plan import LaunchOptions, Plan
from trysquare.report.gate import decide
from trysquare.report.planning import reach_line
from trysquare.report.power import Given, lines
from trysquare.stats.looks import take

THESE = {"claim": "these_tasks", "better": "higher"}


def suite(base, new, runs=5, price=1.0, **more):
    """Each side has a score for each task. Runs cost from 1 to 2, and the new cell's `price` times that."""
    return [
        row(name, n, f"t{task}", cost=factor * (1 + (n + task) % 3 / 2), tests=n < score, **more)
        for name, scores, factor in (("base", base, 1), ("new", new, price))
        for task, score in enumerate(scores)
        for n in range(runs)
    ]


def gate(folder, rows, ratio=None, **verdict):
    return decide(
        made.experiment(rows, **THESE | verdict), made.measures(rows), Archive(folder), "new", ratio
    )


def test_a_gap_on_two_tasks_is_claimed_for_this_suite_alone_and_names_them(tmp_path):
    rows = suite([0, 0, 5, 5, 5, 0], [5, 4, 5, 5, 5, 1])
    assert not Written(tmp_path, rows, better="higher").claims
    written = Written(tmp_path, rows, **THESE)
    assert written.json["claims"] == [
        {"cell": "new", "measure": "tests", "direction": "higher", "over": "these_tasks"}
    ]
    assert written.json["finding"][0] == "“new” is better than “base” on tests, on these 6 tasks."
    uncertain = written.md.partition("Seen, but not yet certain")[2]
    assert "The gap may not hold on other tasks like these: “new” on tests." in uncertain
    assert "comes from “t0” and “t1”." in written.finding


def test_a_gap_on_every_task_holds_for_similar_ones_and_names_none(tmp_path):
    rows = suite([1] * 8, [4] * 8)
    written = Written(tmp_path, rows, **THESE)
    assert "Also shown for similar tasks: “new” on tests." in written.finding
    assert "Most of the gap" not in written.finding
    wide = Written(tmp_path, rows)
    assert [claim["over"] for claim in wide.json["claims"]] == ["similar_tasks"]
    assert "about similar tasks" in wide.finding


@pytest.mark.parametrize("claim", ["similar_tasks", "these_tasks"])
def test_spend_is_claimed_for_these_tasks_alone_whatever_the_criterion_reaches(tmp_path, claim):
    rows = suite([1] * 8, [4] * 8, price=0.4)
    written = Written(tmp_path, rows, claim=claim)
    assert {one["measure"]: one["over"] for one in written.json["claims"]} == {
        "tests": claim,
        "cost": "these_tasks",
    }
    assert "similar tasks: “new” on tests and" not in written.finding
    for text in (written.finding, gate(tmp_path, rows, 0.7, claim=claim).why):
        assert (
            "compared on these 8 tasks alone. A rare run that costs more than any here could change" in text
        )


@pytest.mark.parametrize("margin", [0.1, None])
@pytest.mark.parametrize(
    ("price", "stops", "passes"), [(0.4, True, True), (0.68, False, False), (1, True, False)]
)
def test_a_look_goes_on_while_the_saving_is_open(tmp_path, margin, price, stops, passes):
    rows, looks = suite([0] * 8, [5] * 8, price=price), (5, 20)
    assert take(made.experiment(rows, looks=looks, margin=margin, **THESE), rows, "new", 5).why
    experiment = made.experiment(rows, looks=looks, margin=margin, max_cost_ratio=0.7, **THESE)
    assert bool(take(experiment, rows, "new", 5).why) is stops
    assert decide(experiment, made.measures(rows), Archive(tmp_path), "new").passed is passes


def test_a_worse_cell_does_not_wait_for_its_saving():
    rows = suite([5] * 8, [0] * 8, price=0.68)
    experiment = made.experiment(rows, looks=(5, 20), max_cost_ratio=0.7, **THESE)
    assert take(experiment, rows, "new", 5).why == "established"


def test_leaving_runs_out_cannot_make_a_winner_on_these_tasks(tmp_path):
    rows = suite([2] * 4, [2] * 4)
    for one in rows:
        one.metrics["tests"] = one.metrics["tests"] or (None if one.cell == "new" else False)
    assert not Written(tmp_path, rows, **THESE).claims
    assert not gate(tmp_path, rows, margin=0.1).passed


def test_titles_stand_for_ids_and_the_tasks_that_no_run_passed_are_named(tmp_path):
    rows = suite([0, 0, 1, 3], [0, 0, 0, 3])
    experiment, measures, archive = made.experiment(rows), made.measures(rows), made.archive(tmp_path, rows)
    report.write(experiment, measures, archive)
    for task, title in (("t0", "Fix <b>|bold"), ("t1", "Twin"), ("t2", "Twin"), ("t3", "Last")):
        experiment.tasks[task] = replace(experiment.tasks[task], title=title)
    assert not report.is_current(experiment, measures, archive)
    report.write(experiment, measures, archive, pages=True)
    assert "No run passed 2 tasks: “Fix <b>|bold” and “Twin (t1)”. Review them" in report.summary(archive)
    html = archive.synthesis(".html").read_text()
    for page in (
        html,
        archive.synthesis(".md").read_text(),
        (archive.pages / f"{rows[0].id}.html").read_text(),
    ):
        assert "Fix &lt;b&gt;" in page
        assert not re.search(r"\bt[03]\b", page)
    assert html.partition("<summary>Tasks")[2].count('class="bar"') == 8


def test_a_tie_on_few_tasks_passes_a_margin_on_these_tasks_alone(tmp_path):
    rows = suite([5] * 8, [5] * 8)
    assert gate(tmp_path, rows, margin=0.1).passed
    assert "more runs on new tasks" in gate(tmp_path, rows, margin=0.1, claim="similar_tasks").why
    assert "Within the margin of 10 pts: “new”." in Written(tmp_path, rows, margin=0.1, **THESE).finding


@pytest.mark.parametrize(
    ("score", "words"),
    [
        (0, "is more than 10 pts worse"),
        (17, "It is worse, though perhaps by less"),
        (19, "not shown to be worse"),
    ],
)
def test_the_gate_tells_a_worse_cell_from_one_that_is_not_yet_shown(tmp_path, score, words):
    decision = gate(tmp_path, suite([20] * 3, [score] * 3, runs=20), margin=0.1)
    assert not decision.passed
    assert words in decision.why


@pytest.mark.parametrize("tasks", [[None], ["a", "b", "c"]])
def test_the_runs_that_the_gate_asks_for_are_about_enough(tmp_path, tasks):
    def tie(runs):
        return gate(
            tmp_path,
            [r for name in ("base", "new") for t in tasks for r in cell(name, runs, runs, t)],
            margin=0.1,
        )

    more = (
        int(re.search(r"about (\d+) more runs would settle it, in its favour", tie(6).why)[1])
        / 2
        / len(tasks)
    )
    assert [tie(6 + round(share * more)).passed for share in (0.7, 1.1)] == [False, True]


@pytest.mark.parametrize(
    ("price", "passed", "words"),
    [(0.4, True, "is shown to be below"), (0.67, False, "not yet shown to be below"), (1, False, "is above")],
)
def test_a_cost_ratio_must_be_shown_and_not_only_seen(tmp_path, price, passed, words):
    decision = gate(tmp_path, suite([5] * 8, [5] * 8, price=price), 0.7, margin=0.1)
    assert decision.passed is passed
    assert words in decision.why


def test_a_saving_passes_neither_a_worse_cell_nor_one_that_lacks_a_price(tmp_path):
    assert not gate(tmp_path, suite([5] * 8, [2] * 8, price=0.1), 0.7, margin=0.1).passed
    rows = suite([5] * 8, [5] * 8, price=0.1)
    rows[-1].usage = replace(rows[-1].usage, cost=None)
    decision = gate(tmp_path, rows, 0.7, margin=0.1)
    assert (decision.passed, "has a price" in decision.why) == (False, True)


@pytest.mark.parametrize("claim", ["similar_tasks", "these_tasks"])
def test_the_plan_says_that_a_margin_is_out_of_reach_just_when_a_perfect_tie_fails(tmp_path, claim):
    for tasks in (30, 34, 35, 36):
        rows = suite([1] * tasks, [1] * tasks, runs=1)
        experiment = made.experiment(rows, better="higher", margin=0.1, claim=claim)
        line = reach_line(Plan(experiment, Archive(tmp_path / "made"), LaunchOptions()))
        assert (
            ("An equal cell cannot pass the margin" in line)
            == (tasks < 35)
            != gate(tmp_path, rows, margin=0.1, claim=claim).passed
        )


def test_the_plan_and_power_give_the_chance_that_an_equal_cell_passes_and_its_price(tmp_path):
    experiment, archive = (
        made.experiment(suite([1] * 30, [1] * 30, runs=2), margin=0.1, **THESE),
        Archive(tmp_path / "made"),
    )
    line = reach_line(Plan(experiment, archive, LaunchOptions()), price=0.5)
    assert re.search(
        r"pass the margin about 4\d% of the time. For 80% it takes 5 repetitions: 300 runs, about \$150", line
    )
    assert re.search(r"saving +A cell that is at least 2\d% cheaper", line)


@pytest.mark.slow
def test_power_answers_for_a_margin(tmp_path):
    experiment = made.experiment(suite([1] * 30, [1] * 30, runs=2), margin=0.1, **THESE)
    text = "\n".join(lines(experiment, Archive(tmp_path / "made"), Given()))
    assert "no more than 10 pts worse than “base” on tests, on these tasks" in text
    assert re.search(r"(?m)^> 2 +30 +120 +2\d% +[0-4]% +\d+% +4\d% +\d+%$", text)
