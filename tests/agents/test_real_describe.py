"""`tasks describe` through the real agents. The model is scripted."""

import pytest

from tests.support import commit
from trysquare.rehearsal.script import Reply

pytestmark = pytest.mark.real_agents


def test_a_real_agent_rewrites_a_draft_from_the_tests_alone_and_is_paid_once(real):
    files = {"ant.sh": "ant_count=$((1 + 2))\n", "tests/ant_test.sh": "grep -q ant_count ant.sh\n"}
    prompt = real.folder / "tasks" / commit(real.repo, files, message="Add ant")[:10] / "prompt.md"
    real("tasks", "mine", "demo", "--test-command", "sh {tests}", "--repeats", 1)
    real.scenario["scenario"] = {"tasks": "tasks.toml"}
    real.scenario["validation"][0]["metrics"] = ["hidden_tests"]
    real.scenario["verdict"]["criterion"] = "hidden_tests"
    real.replies(Reply("Ants go uncounted. Count them."))

    assert "model-written prompt" in real("tasks", "describe")
    assert prompt.read_text().startswith("Ants go uncounted. Count them.\n\n## Interface\n")
    assert ("+grep -q ant_count" in real.heard, "1 + 2" in real.heard) == (True, False)
    calls = len(real.model.received)
    assert "0 paid calls" in real("tasks", "describe")
    assert len(real.model.received) == calls
