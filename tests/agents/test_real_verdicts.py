"""A suite with looks, and an ablation, through real pi. The model is scripted."""

import json
from collections import Counter

import pytest

from tests.agents.dialects import write
from trysquare.rehearsal.script import Reply

pytestmark = pytest.mark.real_agents


def obey(request):
    """Deliver on the easy task, and on the others only if the rules say so."""
    works = "Task easy" in request.text or "Always deliver" in request.system
    return Reply(call=write("pi", "new.txt", "hello")) if works and not request.results else Reply("Done.")


@pytest.fixture
def suite(stage):
    stage.use("pi").model.script = obey
    stage.scenario["tasks"] = [{"id": name, "prompt": f"Task {name}"} for name in ("a", "b")]
    stage.scenario["verdict"] |= {"claim": "these_tasks", "better": "higher"}
    return stage


def test_pi_goes_through_a_suite_that_rests_a_task_and_stops_early(suite):
    suite.scenario["tasks"].append({"id": "easy", "prompt": "Task easy"})
    suite.scenario["variants"]["rule"] = {"context": "Always deliver."}
    suite.scenario["protocol"] |= {"repetitions": 8, "looks": [1, 3, 8]}
    suite("run")
    assert Counter(row["task"] for row in suite.rows()) == {"a": 6, "b": 6, "easy": 4}
    claim = {"cell": "rule", "measure": "delivered", "direction": "higher", "over": "these_tasks"}
    assert claim in suite.read("synthesis.json")["claims"]


def test_pi_goes_through_an_ablation(suite):
    suite.scenario["tasks"].append({"id": "c", "prompt": "Task c"})
    suite.write({"AGENTS.md": "# Work\nAlways deliver.\n# Tone\nBe kind.\n"})
    suite("ablate", "AGENTS.md", "--yes")
    found = json.loads((suite.archive / "synthesis.json").read_text())["sections"]
    assert [(one["title"], one["verdict"]) for one in found] == [("Work", "helps"), ("Tone", "unclear")]
    assert (suite.folder / "AGENTS-trimmed.md").read_text() == "# Work\nAlways deliver.\n"
    assert sum("Be kind." in request.system for request in suite.model.received if not request.results) == 6
