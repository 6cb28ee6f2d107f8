"""`trysquare power` and the plan's line."""

import re

import pytest

from tests.report.made import archive, cell, experiment, noisy, row
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.plan.plan import LaunchOptions, Plan
from trysquare.report.planning import reach_line
from trysquare.report.power import Given, lines


def table(folder, rows, given=None, **settings):
    return "\n".join(lines(experiment(rows, **settings), Archive(folder / "made_n10"), given or Given()))


def own_row(text):
    return re.search(r"(?m)^> \d.*", text)[0].split()[1:]


def measured(folder, rows):
    folder.mkdir()
    Archive(folder).write_rows(rows)


def test_power_needs_no_archive_and_writes_nothing(lab):
    lab.scenario["protocol"]["repetitions"] = 10
    del lab.config["defaults"]["draws"]
    assert own_row(lab("power", "--baseline", 0.5, "--effect", 0.2)) == ["10", "20", "57%", "4%", "13%"]
    assert not (lab.folder / "out").exists()
    lab("power", "--baseline", "nan", code=2)


def test_a_smaller_matrix_gives_the_baseline_the_time_and_the_money(tmp_path):
    measured(
        tmp_path / "made_n5",
        [*cell("base", 1, 5, cost=0.25, duration=60), *cell("new", 5, 5, cost=0.25, duration=60)],
    )
    text = table(tmp_path, noisy({"base": 0, "new": 0}, 10))
    assert "The reference is at 25% (from 5 runs in" in text
    assert own_row(text)[:5] == ["10", "20", "4", "min", "$5.00"]
    assert "at 90% (as given)" in table(tmp_path, cell("base", 0, 10), Given(rate=0.9))


def test_a_named_pilot_gives_the_spread_of_a_number(tmp_path):
    rows = [row(name, n, tests=10.0 * n) for name in ("base", "new") for n in range(3)]
    archive(tmp_path / "pilot", rows)
    text = table(tmp_path, rows, Given(pilot=tmp_path / "pilot"), better="lower")
    assert "standard deviation of 10 " in text
    assert re.search(r"0 +-2.5 +-5 +-10 +-20\n", text)
    assert "can establish nothing" in text


def test_looks_have_a_row_of_their_own_with_the_repetitions_that_a_cell_takes(tmp_path):
    text = table(tmp_path, cell("base", 0, 1), Given(rate=0.95, effects=[-0.9]), looks=(5, 10, 20))
    assert own_row(text)[:3] == ["20", "with", "looks"]
    assert re.search(r"a cell takes +15 +8\n", text)


def test_a_suite_is_shown_with_more_tasks(tmp_path):
    text = table(tmp_path, noisy({"base": 0, "new": 0}, 3, tasks="abcd"), Given(effects=[0.3]))
    assert own_row(text) == ["3", "4", "24", "none", "0%", "0%"]
    assert re.search(r"\n  10 +24 +480 +\d+% +\d% +(9\d|100)%", text)
    assert "at least 6 tasks" in text


@pytest.mark.parametrize(
    ("given", "refusal"),
    [(Given(rate=0.9, effects=[20]), "as a fraction"), (Given(spread=2), "is a rate")],
)
def test_what_does_not_fit_the_criterion_is_refused(tmp_path, given, refusal):
    with pytest.raises(Refusal, match=refusal):
        table(tmp_path, cell("base", 0, 10), given)


def test_a_number_needs_its_spread_and_a_pilot_needs_the_reference(tmp_path):
    rows = [row("base", lines_changed=3)]
    with pytest.raises(Refusal, match="--spread"):
        table(tmp_path, rows, Given(rate=0.5), criterion="lines_changed")
    measured(tmp_path / "pilot", cell("other", 1, 5))
    with pytest.raises(Refusal, match="no runs of 'base'"):
        table(tmp_path, cell("base", 0, 10), Given(pilot=tmp_path / "pilot"))


def test_the_plan_names_a_gap_that_power_finds_likely_and_loads_no_numpy(lab):
    lab.scenario["protocol"] |= {"repetitions": 40, "looks": [10, 20, 40]}
    lab.env["PYTHONPROFILEIMPORTTIME"] = "1"
    plan = lab("run", "--dry-run")
    assert "msgspec" in plan
    assert "numpy" not in plan
    points = int(re.search(r"a gap of \+(\d+) or", plan)[1])
    assert 72 <= int(own_row(lab("power", "--effect", points / 100))[-1].rstrip("%")) <= 88


def test_the_plan_learns_from_a_pilot_and_survives_a_damaged_one(tmp_path):
    made = experiment(noisy({"base": 0, "new": 0}, 20))
    measured(tmp_path / "made_n9", cell("base", 9, 9))

    def line():
        return reach_line(Plan(made, Archive(tmp_path / "made_n20"), LaunchOptions()))

    assert "With the reference at 95% (from 9 archived runs), a gap of -37 points" in line()
    (tmp_path / "made_n9" / "measures.json").write_text("[{")
    assert "(assumed)" in line()


def test_the_plan_says_when_nothing_can_be_established_unless_nothing_is_launched(tmp_path):
    rows = [*cell("base", 0, 3), *cell("new", 0, 3)]
    plan = Plan(experiment(rows), Archive(tmp_path / "made_n3"), LaunchOptions())
    assert "can establish nothing: with 2 cells, a claim takes at least 4 repetitions" in reach_line(plan)
    plan.pending = []
    assert reach_line(plan) == ""


def test_the_plan_allows_for_the_number_of_cells_and_says_what_would_be_enough(tmp_path):
    def line(cells, repetitions, tasks=(None,)):
        rows = noisy(dict.fromkeys(map(str, range(cells)), 0), repetitions, tasks)
        return reach_line(Plan(experiment(rows), Archive(tmp_path / "made"), LaunchOptions()))

    assert "would probably be missed with 6 runs a side. 12 would find one of +" in line(2, 6)
    assert "with 6 cells, a claim takes at least 8 tasks, and the suite has 7." in line(6, 3, "abcdefg")
