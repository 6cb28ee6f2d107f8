import json
import subprocess
import sys

import pytest

from trysquare.assay import Assay, CannotJudge, Metric, ToolCall, validator
from trysquare.assay.globs import is_artefact, matches


def test_tool_calls_come_from_the_transcript(tmp_path):
    events = [
        {"kind": "assistant", "text": "hm"},
        {"kind": "tool", "name": "edit", "writes": ["a"], "failed": True},
        {"kind": "tool", "name": "write", "arguments": {"path": "a"}, "writes": ["a"]},
    ]
    (tmp_path / "transcript.json").write_text(json.dumps({"events": events, "skills_expanded": ["tdd"]}))
    run = Assay({"session": str(tmp_path)})
    assert run.tool_calls() == (ToolCall("edit", {}, True), ToolCall("write", {"path": "a"}, False))
    assert [call.wrote("a") for call in run.tool_calls()] == [False, True]
    assert (run.first_write("a"), run.first_write("b"), run.skills_expanded) == (1, None, ("tdd",))


def test_a_fake_run_has_only_the_parts_that_it_was_given():
    evaluate = validator(lambda run: {"work": run.touched - run.artefacts, "tests": run.tests()})
    assert evaluate(Assay.fake(touched=["a"], tests=True)) == {"work": {"a"}, "tests": Metric(True)}
    with pytest.raises(TypeError, match="'response'"):
        assert Assay.fake().response


def test_an_unjudged_metric_is_never_taken_for_true_or_false():
    with pytest.raises(CannotJudge, match="why"):
        bool(Metric.unjudged("why"))


def test_assay_imports_no_dependency():
    code = "import sys, trysquare.assay; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "trysquare.assay" in modules
    assert not {"msgspec", "click", "doit", "numpy", "pandas", "jinja2", "subprocess"} & set(modules)


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("src", "src/a/b.py", "src2/a"),
        ("./src/", "src/a", "a/src"),
        ("**/conftest.py", "conftest.py", "myconftest.py"),
        ("src/**/*.py", "src/a.py", "a.py"),
        ("app/[id].ts", "app/[id].ts", "app/x.ts"),
    ],
)
def test_globs(pattern, yes, no):
    assert (matches(yes, [pattern]), matches(no, [pattern])) == (True, False)


def test_an_artefact_matches_any_one_component():
    assert (is_artefact("a/build/x.o", ["build"]), is_artefact("a/builder.py", ["build"])) == (True, False)
