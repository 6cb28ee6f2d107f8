import pytest

from tests.cluster.test_cluster import machines  # noqa: F401
from tests.support import commit


@pytest.mark.slow
def test_a_worker_gets_the_agent_files_of_a_ref_that_it_never_sees(lab, machines):  # noqa: F811
    machines.add("one", isolation={"backend": "bwrap"})
    commit(lab.repo, {"src/AGENTS.md": "FROM-THE-BRANCH\n"})
    lab.scenario["variants"]["rule"] = {"agent_files": {"ref": "main"}}
    lab.scenario["task"]["test_command"] = "cmp src/AGENTS.md copy"
    lab.scenario["validation"][0]["metrics"] = ["tests", "delivered"]
    lab.scenario["validation"].append({"mode": "behaviour", "metrics": {"copied": {"added": "THE-BRANCH"}}})
    lab.agent("git status -s | grep . || cp src/AGENTS.md copy")
    lab("run")
    assert [set(row["metrics"].values()) for row in lab.rows()] == [{False}, {True}]
    assert '"fingerprint"' in (lab.run_folder(lab.row("rule")) / "configuration.json").read_text()
