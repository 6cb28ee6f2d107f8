import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from trysquare.archive.records import Row
from trysquare.plan.drift import drift

START = datetime(2030, 1, 1, tzinfo=UTC)


def on(days, **facts):
    """Make a side's runs, one for each of these days."""
    return [
        Row(cell="", repetition=n, started=None if day is None else START + timedelta(day), **facts)
        for n, day in enumerate(days)
    ]


def using(versions, field="cli_version", cli="claude", model="p/m"):
    return [Row(cell="", repetition=n, cli=cli, model=model, **{field: v}) for n, v in enumerate(versions)]


@pytest.mark.parametrize(
    ("cell", "reference", "clause"),
    [
        ([31] * 10, [0] * 10, "the reference ran 31 days before it"),
        ([0] * 4, [9] * 4, "the reference ran 9 days after it"),
        ([1.1] * 10, [0] * 10, "the reference ran more than a day before it"),
        ([31] * 20, [0] * 5 + [31] * 15, "25% of the reference ran 31 days before it"),
        ([31] * 4, [0, 0, 31, 31], "50% of the reference ran 31 days before it"),
        ([0] + [31] * 9, [0] * 9 + [31], "80% of the reference ran 31 days before it"),
        ([31] * 10, [None] * 5 + [0] * 5, "the reference ran 31 days before it"),
    ],
)
def test_a_reference_of_which_a_real_share_ran_on_other_days_has_drifted(cell, reference, clause):
    assert str(drift(on(cell), on(reference))) == clause


@pytest.mark.parametrize(
    ("cell", "reference"),
    [
        pytest.param([0.9] * 10, [0] * 10, id="within a day"),
        pytest.param(range(0, 40, 4), range(0, 40, 4), id="a slow launch"),
        pytest.param(range(2, 42, 4), range(0, 40, 4), id="a pause after every run"),
        pytest.param([0, 7, 7, 7], [0, 0, 7, 7], id="a pause in mid-round"),
        pytest.param([0] * 7 + [5] * 3, [0] * 10, id="a few retries"),
        pytest.param([0] * 5, [0] * 5 + [30] * 35, id="a reference that went on for another cell"),
        pytest.param([31] * 10, [None] * 10, id="no dates"),
        pytest.param([], [0], id="no runs"),
    ],
)
def test_interleaved_or_undated_runs_are_comparable(cell, reference):
    assert drift(on(cell), on(reference)) is None
    assert drift(on(reference), on(cell)) is None


def test_a_task_that_was_added_later_for_both_sides_is_comparable():
    side = [*on([0] * 3, task="a"), *on([30] * 3, task="b")]
    assert drift(side, side) is None
    assert drift([*on([30] * 3, task="a"), *on([30] * 3, task="b")], side)


def test_another_version_of_the_same_cli_or_model_has_drifted():
    assert (
        str(drift(using(["2.9"] * 5), using(["2.3"] * 5)))
        == "the reference ran with claude 2.3 and it with 2.9"
    )
    assert drift(using(["2.9"] * 10), using(["2.3"] * 5 + ["2.9"] * 5))
    new, old = (using([name] * 5, "model_answered") for name in ("m-2", "m-1"))
    assert str(drift(new, old)) == "the reference was answered by m-1 and it by m-2"
    assert drift(new, using(["m-1"] * 5, "model_answered", cli="pi"))


def test_versions_that_changed_for_both_sides_or_are_the_treatment_or_are_unknown_are_comparable():
    assert drift(using(["1"] * 4 + ["2"] * 6), using(["1"] * 5 + ["2"] * 5)) is None
    assert drift(using(["1"] * 5, cli="pi"), using(["2"] * 5)) is None
    assert drift(using([None] * 5), using(["2"] * 5)) is None
    answered = using(["m-1"] * 5, "model_answered")
    assert drift(using(["n-1"] * 5, "model_answered", model="p/n"), answered) is None
    assert drift(using(["p/m-1"] * 5, "model_answered", cli="pi"), answered) is None


def test_a_dry_run_can_ask_without_loading_a_heavy_library():
    script = "import sys, trysquare.plan.drift; print(*{'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
