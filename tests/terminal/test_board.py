"""What the live view makes of a launch's events, in terminals of any size."""

import pytest

from trysquare.archive.records import Usage
from trysquare.launch import events
from trysquare.report.text import width
from trysquare.spec.model import Run
from trysquare.terminal.board import Board
from trysquare.terminal.board_lines import board_lines

PAID = Usage(input=1000, cost=0.5)


def board(cells, repetitions=4):
    tallies = {name: events.Tally(repetitions) for name in cells}
    return Board(events.Planned(tallies, events.Spend(), len(cells) * repetitions, False, 2, None, 0, at=0))


def run(cell, repetition=0):
    return Run(f"{cell}{repetition}", cell, repetition)


def measure(view, which, start, end, usage=PAID, ending="finished"):
    view.take(events.CallStarted(which, at=start))
    view.take(events.CallEnded(which, "", usage, at=end))
    view.take(events.RunEnded(which, ending, "", usage, end - start, 1, at=end))


def words(view, now, columns=100, rows=30):
    return [" ".join(line.split()) for line in board_lines(view, now, columns, rows) if line]


def test_the_view_has_each_cell_each_phase_the_pause_and_the_time_left():
    view = board(["base", "rule"])
    measure(view, run("base"), 0, 600)
    view.take(events.RunScored(run("base"), False, at=600))
    measure(view, run("rule"), 0, 600)
    view.take(events.ScoringStarted(run("rule"), at=610))
    view.take(events.CallStarted(run("base", 1), at=600))
    view.take(events.CallEnded(run("base", 1), "", PAID, at=601))
    view.take(events.CallStarted(run("base", 1), at=660))
    # Five runs are queued. The free slot takes three of ten minutes, and the other has two after its own.
    assert words(view, 720) == [
        "measuring 2/8 12:00 about 30 min left agents $1.50",
        "cell runs passed spent",
        "base 1/4 0/1 $1.00",
        "rule 1/4 - $0.50",
        "rule #0 scoring 1:50",
        "base #1 agent, attempt 2 1:00",
    ]
    view.take(events.Paused(720 + 1800, "usage_cap", "", at=720))
    assert "about 60 min left" in words(view, 720)[0]
    assert words(view, 720)[1].startswith("paused for a usage cap until")
    assert words(view, 720)[1].endswith("30:00 to go")
    view.take(events.Resumed())
    assert "paused" not in str(words(view, 720))


def test_a_spend_with_an_unpriced_call_is_given_in_tokens():
    view = board(["base"])
    for number, usage in enumerate([PAID, Usage(input=500), PAID]):
        measure(view, run("base", number), 0, 1, usage)
    assert "base 3/4 - 2.5k tok" in words(view, 1)
    assert "$" not in str(words(view, 1))


@pytest.mark.parametrize("columns", [1, 20, 39, 79, 200])
@pytest.mark.parametrize("rows", [1, 4, 8, 18, 40])
def test_24_cells_with_any_names_fit_any_terminal_and_none_goes_uncounted(columns, rows):
    names = [f"模型 \x1b[2J\n a long name / {number}" for number in range(24)]
    view = board(names, 1)
    for name in names:
        measure(view, run(name), 0, 1)
    lines = board_lines(view, 1, columns, rows)
    assert len(lines) <= rows
    assert all(width(line) <= columns and line.isprintable() for line in lines)
    if columns >= 39 and rows >= 8:
        runs = [word for line in lines if "$" in line and "agents" not in line for word in line.split()]
        assert sum(int(word.partition("/")[0]) for word in runs if word[0].isdigit() and "/" in word) == 24
