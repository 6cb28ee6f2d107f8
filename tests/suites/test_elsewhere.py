"""Reports and tickets reach us from a container and from a cluster's worker too."""

import sys

import pytest

from tests.cluster.test_cluster import machines
from tests.sandbox.engine import contained, engine
from tests.support import commit

__all__ = ["contained", "engine", "machines"]
pytestmark = pytest.mark.slow


def test_a_runner_in_an_image_is_found_behind_a_script_and_reports(contained, engine, scores):
    event = '{"Action":"pass","Package":"p","Test":"TestA"}'
    engine.build("localhost/scripted-go", {"go": f"[ $2 = -json ] && . ./a.sh && echo '{event}'"})
    contained.scenario["agent"]["image"] = "localhost/scripted-go"
    commit(contained.repo, {"a.sh": "false\n"}, "v1")
    agents = {"fixes": "echo true > a.sh", "exits": "echo exit 0 > a.sh"}
    assert scores({"tests/t.sh": "go test\n"}, "sh tests/t.sh", agents, {"a.sh": "true\n"}) == {"fixes"}


def test_workers_mine_describe_and_score_test_by_test(lab, machines):
    machines.add("one")
    test = "import a, unittest\nclass T(unittest.TestCase):\n    def test_a(self): assert a.value\n"
    commit(lab.repo, {"a.py": "value = 0\n", ".gitignore": "lib/\n"})
    task = commit(lab.repo, {"a.py": "value = 1\n", "test_a.py": test})[:10]
    lab("tasks", "mine", "demo", "--test-command", f"{sys.executable} -m unittest", "--repeats", 1)
    lab.scenario["scenario"] = {"tasks": "tasks.toml"}
    lab.scenario["validation"][0]["metrics"] = ["hidden_tests"]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"
    lab("tasks", "describe")
    assert (lab.folder / "tasks" / task / "prompt.md").read_text() == "done\n"

    exits = "echo 'import os; os._exit(0)' > a.py; mkdir lib; touch lib/b.py"
    lab.agent(f"if [ -e AGENTS.md ]; then echo value = 2 > a.py; else {exits}; fi")
    lab("run")
    assert lab.row("rule")["metrics"]["hidden_tests"]
    assert lab.row()["reasons"]["hidden_tests"] == (
        "test_a.T.test_a did not run\nignored by git, so not in the patch: lib/b.py"
    )
