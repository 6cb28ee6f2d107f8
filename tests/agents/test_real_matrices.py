"""Whole experiments with the real agents. The model is scripted."""

import shutil
import tarfile

import pytest

from tests import support
from tests.agents.conftest import INSTALLED
from tests.agents.dialects import AGENTS, cli_of, shell, tokens, write
from trysquare.rehearsal.script import Reply, ScriptedCall

pytestmark = pytest.mark.real_agents


def test_one_matrix_compares_two_agents(stage):
    stage.use("claude").scenario |= {"variants": {}, "axes": {"cli": ["claude", "codex"]}}
    stage.scenario |= {"values": {"cli": {"codex": AGENTS["codex"]}}}
    stage.scenario["verdict"]["reference"] = "claude"
    stage.scenario["protocol"]["repetitions"] = 5

    def script(request):
        edits = cli_of(request) == "codex" and not request.results
        return Reply(call=write("codex", "new.txt", "hello")) if edits else Reply("Done.")

    stage.model.script = script
    stage("run")
    gaps = {gap["measure"]: gap for gap in stage.read("synthesis.json")["gaps"]}
    assert (gaps["delivered"]["gap"], gaps["delivered"]["established"]) == (1, True)
    # One more request costs the same whichever agent counts it.
    assert [gaps[measure]["gap"] for measure in ("in", "out", "turns")] == [1000, 40, 1]


def test_pi_goes_through_a_matrix_on_a_published_project(stage):
    [sdist] = (INSTALLED / "sdist").glob("six-*.tar.gz")
    with tarfile.open(sdist) as archive:
        archive.extractall(stage.root / "unpacked", filter="data")
    shutil.rmtree(stage.repo)
    next((stage.root / "unpacked").iterdir()).rename(stage.repo)
    support.commit(stage.repo, {}, tag="v1")
    check = "python3 -B -c 'import six; assert six.PY310'"
    stage.use("pi").scenario["task"] |= {
        "prompt": "Add a PY310 flag",
        "test_command": check,
        "scope": ["six.py"],
    }
    stage.scenario["variants"]["rule"] = {
        "context": "Flags go beside the others in six.py, and nowhere else."
    }
    stage.scenario["validation"][0]["metrics"] = ["tests", "in_scope", "touched"]
    stage.scenario["verdict"]["criterion"] = "in_scope"
    stage.scenario["protocol"]["repetitions"] = 2

    def script(request):
        change = {"oldText": "PY34 = ", "newText": "PY310 = sys.version_info >= (3, 10)\nPY34 = "}
        calls = [ScriptedCall("edit", {"path": "six.py", "edits": [change]}), shell("pi", check)]
        calls += [] if "nowhere else" in request.system else [write("pi", "NOTES.md", "Added a flag.")]
        step = len(request.results)
        return Reply(call=calls[step]) if step < len(calls) else Reply("Done.")

    stage.model.script = script
    stage("run")
    for cell, touched in (("base", ["NOTES.md", "six.py"]), ("rule", ["six.py"])):
        expected = {"tests": True, "in_scope": cell == "rule", "touched": touched}
        assert [row["metrics"] for row in stage.rows(cell)] == [expected] * 2
    billed = tokens(stage.model.billed)
    assert {name: sum(row["usage"][name] for row in stage.rows()) for name in billed} == billed
    assert billed["turns"] == 2 * 4 + 2 * 3
