"""What the plan, the gate and the first screen say when both cells solve every run, under planned looks."""

import re
from itertools import pairwise

import pytest

from tests.report import made
from tests.report.made import Written, cell, row
from trysquare import report
from trysquare.archive.folder import Archive
from trysquare.archive.records import Stop
from trysquare.plan.plan import LaunchOptions, Plan
from trysquare.plan.resting import rests_in
from trysquare.report.gate import decide
from trysquare.report.planning import reach_line
from trysquare.spec.looks import usual_looks
from trysquare.stats.looks import take

ASKED = {"claim": "these_tasks", "better": "higher", "margin": 0.1}


def launched(folder, tasks, repetitions):
    """Make the runs that a launch would, look by look, and write their report."""
    looks, rows, quiet, stops = tuple(usual_looks(repetitions)), [], [], []
    for start, end in pairwise((0, *looks)):
        rows += [
            row(name, n, task, cost=price, tests=True)
            for n in range(start, end)
            for task in [f"t{number}" for number in range(tasks)] or [None]
            for name, price in (("base", 0.4), ("new", 0.1))
            if not (task in quiet and rests_in(n, start))
        ]
        why, quiet = take(made.experiment(rows, looks=looks, **ASKED), rows, "new", end)
        if why:
            stops.append(Stop("new", end, why))
            break
    return Written(folder, rows, {"stops": stops}, looks=looks, **ASKED)


def gate(written):
    return decide(written.experiment, written.measures, written.archive, "new")


def plan(written):
    return reach_line(Plan(written.experiment, Archive(written.archive.folder / "new"), LaunchOptions()))


def advised(text):
    return int(re.search(r"`--repetitions (\d+)`", text)[1])


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "repetitions"), [(4, 4), (4, 9), (4, 10), (2, 6), (10, 3), (0, 12)])
def test_the_repetitions_that_are_advised_pass_a_tie_and_one_fewer_does_not(tmp_path, tasks, repetitions):
    small = launched(tmp_path, tasks, repetitions)
    assert "An equal cell cannot pass the margin" in plan(small)
    assert not gate(small).passed
    enough = advised(plan(small))
    assert advised(gate(small).why) == advised(small.finding) == enough
    assert not gate(launched(tmp_path, tasks, enough - 1)).passed
    large = launched(tmp_path, tasks, enough)
    assert gate(large).passed
    assert "cannot pass" not in plan(large)


@pytest.mark.slow
def test_a_tie_passes_at_the_usual_size(tmp_path):
    assert gate(launched(tmp_path, 10, 18)).passed


def test_the_report_counts_the_repetitions_that_ran(tmp_path):
    written = launched(tmp_path, 4, 10)
    text = report.summary(written.archive)
    for words in ("24/24", "6 of the first 9", "after 6 repetitions", "skipped some repetitions"):
        assert words in text
    assert "round" not in text


def test_the_first_screen_speaks_of_the_margin_and_explains_a_ratio_where_it_stands(tmp_path):
    text = report.summary(launched(tmp_path, 4, 10).archive)
    assert "must rule out a loss of 10 pts" in text
    assert "zero" not in text
    assert "(\u00d70.25). That is per run: \u00d70.5 would be half" in text
    plain = Written(tmp_path, [*cell("base", 0, 10), *cell("new", 10, 10)], **ASKED)
    assert "\u00d7" not in report.summary(plain.archive)
    assert re.search(r"It is at least [\d.]+ pts better\.", gate(plain).why)
