import pytest
from msgspec.structs import replace

from tests.report import made
from tests.report.made import CONDITIONS, cell
from trysquare import report
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.report.compare import compare

ROWS = [*cell("base", 1, 3), *cell("rule", 3, 3)]


def squeezed(lines):
    return [" ".join(line.split()) for line in lines]


def test_scores_stand_side_by_side_above_every_difference_in_set_up(tmp_path):
    first = made.archive(tmp_path / "a", ROWS)
    rows = [*cell("base", 2, 4), *cell("skill", 0, 4)]
    second = made.archive(tmp_path / "b", rows, conditions=replace(CONDITIONS, version="2.0"), model="large")
    assert set(squeezed(compare(first, second))) >= {
        "base tests 1/3 2/4",
        "rule tests 3/3 n/a",
        "cells only in B: “skill”",
        "repetitions: 3 in A, 4 in B",
        "model: m in A, large in B (every shared cell)",
        "version: 1.0 in A, 2.0 in B (every shared cell)",
    }


def test_an_edited_validator_is_a_difference(tmp_path):
    first, second = (made.archive(tmp_path / name, ROWS) for name in "ab")
    experiment = made.experiment(ROWS)
    for archive in (first, second):
        report.write(experiment, made.measures(ROWS), archive)
    assert "No difference in the recorded set-up." in compare(first, second)
    edited = replace(experiment, validators=(replace(experiment.validators[0], fingerprint="other"),))
    report.write(edited, made.measures(ROWS), second)
    assert "validator checks: not the same in A and B" in squeezed(compare(first, second))


def test_one_tag_on_two_commits_is_refused(tmp_path):
    moved = made.archive(tmp_path / "b", ROWS, conditions=replace(CONDITIONS, commit="d" * 40))
    with pytest.raises(Refusal, match=r"etalons differ.*dddddddddddd"):
        compare(made.archive(tmp_path / "a", ROWS), moved)


def test_suites_are_compared_on_the_tasks_that_they_share(tmp_path):
    first = made.archive(tmp_path / "a", cell("base", 1, 2, "old"))
    second = made.archive(tmp_path / "b", [*cell("base", 0, 2, "old"), *cell("base", 2, 2, "easy")])
    assert set(squeezed(compare(first, second))) >= {
        "base tests 1/2 0/2",
        "tasks only in B, left out of the scores: easy",
    }
    with pytest.raises(Refusal, match="no task in common"):
        compare(first, made.archive(tmp_path / "c", cell("base", 1, 2, "other")))


def test_measures_that_came_alone_are_said_to_be_unchecked(tmp_path):
    Archive(tmp_path).write_rows(ROWS)
    lines = compare(made.archive(tmp_path / "a", ROWS), Archive(tmp_path))
    assert any(line.startswith("! B does not record its set-up") for line in lines)
    assert "No difference in the recorded set-up." not in lines
