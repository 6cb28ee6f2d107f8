import csv
import io
import json
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from tests.report import made
from tests.report.made import cell, row
from trysquare.archive.folder import Archive
from trysquare.archive.records import Event, Usage
from trysquare.errors import Refusal
from trysquare.report.exports import FORMATS


def export(kind, rows, archive=None, **verdict):
    files = FORMATS[kind](made.experiment(rows, **verdict), made.measures(rows), archive)
    return {name: data.decode() for name, data in files}


def test_csv_has_a_line_for_each_run_and_leaves_unknown_values_empty():
    rows = [row("a, b", tests=True, delta=-1.5, files=["x"]), row("c", tests=None, delta=2)]
    first, second = csv.DictReader(io.StringIO(export("csv", rows)["runs.csv"]))
    picked = ("cell", "in", "cost", "tests", "delta", "files")
    assert [first[name] for name in picked] == ["a, b", "1000", "", "True", "-1.5", '["x"]']
    assert [second[name] for name in picked] == ["c", "1000", "", "", "2", ""]


def test_csv_gives_the_date_of_each_run_that_has_one():
    rows = [replace(row("a"), started=datetime(2030, 1, 2, 3, tzinfo=UTC)), row("b")]
    lines = csv.DictReader(io.StringIO(export("csv", rows)["runs.csv"]))
    assert [line["started"] for line in lines] == ["2030-01-02T03:00:00+00:00", ""]


@pytest.mark.parametrize("text", ["=1+1", "+rule", "-x", "@SUM(A1)", "\t=1", "\r=1", " =1", "a;=1", "a\n=1"])
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_csv_field_can_become_a_formula(text, delimiter):
    written = export("csv", [replace(row(text, **{text: text}), detail=text)])["runs.csv"]
    fields = [field for line in csv.reader(io.StringIO(written, ""), delimiter=delimiter) for field in line]
    assert not [field for field in fields if field.strip().startswith(tuple("=+-@"))]


def test_junit_tells_a_failure_from_a_run_that_has_no_score():
    rows = [
        row("<a>\x00", 0, tests=True),
        replace(row("<a>\x00", 1, tests=False), reasons={"tests": "\x1b[31m1 < 2"}),
        row("b", 0, tests=None),
        replace(row("b", 1), state="empty", ending="crashed"),
        replace(row("b", 2), state="missing"),
    ]
    root = ElementTree.fromstring(export("junit", rows)["junit.xml"])
    assert [[part.tag for part in case] for case in root.iter("testcase")] == [
        [], ["failure"], ["skipped"], ["error"], ["skipped"],
    ]  # fmt: skip
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "2"]
    assert root.find(".//failure").text.endswith("1 < 2")


def test_junit_fails_a_true_criterion_when_lower_is_better():
    assert 'message="tests is true"' in export("junit", cell("a", 1, 1), better="lower")["junit.xml"]


def test_atif_keeps_each_call_with_its_result_and_counts_cached_tokens_in_the_prompt(tmp_path):
    rows = [replace(row("a"), usage=Usage(10, 20, 30, 4, cost=0.5))]
    events = [
        Event("user", "Fix it"),
        Event("reasoning", "Hm"),
        Event("assistant", "Looking", usage=Usage(1, 2, 0, 3)),
        Event("tool", "text", "read", {"path": "x"}),
        Event("error", "429"),
        Event("assistant", "Done"),
    ]
    [found] = map(json.loads, export("atif", rows, made.archive(tmp_path, rows, events=events)).values())
    assert [(s["step_id"], s["source"], s["message"]) for s in found["steps"]] == [
        (1, "user", "Fix it"), (2, "agent", "Looking"), (3, "system", "429"), (4, "agent", "Done"),
    ]  # fmt: skip
    step = found["steps"][1]
    [call], [result] = step["tool_calls"], step["observation"]["results"]
    assert result == {"source_call_id": call["tool_call_id"], "content": "text"}
    assert (step["reasoning_content"], step["metrics"]["prompt_tokens"]) == ("Hm", 3)
    assert (found["final_metrics"]["total_prompt_tokens"], found["final_metrics"]["total_cost_usd"]) == (
        60,
        0.5,
    )


def test_an_agent_that_leaves_no_transcript_still_has_its_prompt_as_a_step(tmp_path):
    rows = [row("the prompt")]
    [found] = map(json.loads, export("atif", rows, made.archive(tmp_path, rows)).values())
    assert found["steps"] == [{"step_id": 1, "source": "user", "message": "the prompt"}]


def test_predictions_come_in_a_file_for_each_cell_and_repetition(tmp_path):
    rows = [r for name in ("a / x", "../b") for task in ("t1", "t2") for r in cell(name, 1, 2, task)]
    patch = "+café\u2028\r\n"
    files = export("swe-bench", rows, made.archive(tmp_path, rows, patch.encode()))
    assert [name.count("/") for name in files] == [1] * 4
    assert list(map(json.loads, files["swe-bench/a_x_1.jsonl"].splitlines())) == [
        {"instance_id": task, "model_name_or_path": "a_x", "model_patch": patch} for task in ("t1", "t2")
    ]


@pytest.mark.parametrize(
    ("task", "patch", "words"), [(None, b"", r"no \[\[tasks\]\]"), ("t", b"\xe9", "not UTF-8")]
)
def test_a_prediction_that_would_be_wrong_is_refused(tmp_path, task, patch, words):
    rows = cell("a", 1, 1, task)
    with pytest.raises(Refusal, match=words):
        export("swe-bench", rows, made.archive(tmp_path, rows, patch))


def test_measures_that_came_alone_have_no_trajectory(tmp_path):
    with pytest.raises(Refusal, match="csv or junit"):
        export("atif", cell("a", 1, 1), Archive(tmp_path))
