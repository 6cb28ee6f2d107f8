import pytest

from tests.support import commit


def test_sound_tasks_pass_with_no_agent_and_leave_no_tree(suite):
    output = suite("tasks", "check")
    assert "2 of 2 tasks sound" in output
    assert suite.launches == 0
    assert not (suite.folder / "out").exists()
    assert not list(suite.workdir.rglob("a.txt"))


def test_each_bad_task_is_named_with_what_is_wrong(suite):
    for word in ("vacuous", "wrong", "flaky", "stale", "leaked"):
        suite.add_task(word)
    suite.add_task("unbuilt", prepare="false")
    suite.add_task("roaming", scope=["src/*"])
    suite.scenario["task"]["scope"] = ["word"]
    suite.scenario["validation"][0]["metrics"].append("in_scope")
    suite.scenario["verdict"]["validity"] = ["in_scope"]
    commit(suite.repo, {"experiment/leaked.sh": "grep -qx leaked word\n"}, "v1")
    coin = suite.root / "coin"
    suite.write(
        {
            "vacuous.sh": "true\n",
            "wrong.sh": "echo not this word; false\n",
            "flaky.sh": f"rm {coin} || ! touch {coin}\n",
            "stale.patch": "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-gone\n+new\n",
        }
    )
    output = suite("tasks", "check", "--repeats", 2, code=1)
    assert dict(line.split("  ")[1:] for line in output.splitlines() if line.startswith("!!")) == {
        "vacuous": "passes untouched",
        "wrong": "fails with the solution",
        "flaky": "is flaky",
        "stale": "has a solution that does not apply",
        "leaked": "has hidden tests that the agent can read in the repository",
        "unbuilt": "cannot be set up",
        "roaming": "has a solution that fails another check",
    }
    assert "not this word" in output


def test_tasks_on_one_etalon_share_their_setup_and_a_solution_may_rename(suite):
    suite.add_task("one")
    rename = "diff --git a/a.txt b/word\nsimilarity index 100%\nrename from a.txt\nrename to word\n"
    suite.write({"one.patch": rename, "setup.sh": f"#!/bin/sh\necho >> {suite.root}/setups\n"})
    suite.scenario["task"]["setup"] = "./setup.sh"
    assert "2 of 2" in suite("tasks", "check", "--only-task", "ant", "--only-task", "one", "--repeats", 1)
    assert (suite.root / "setups").read_text() == "\n"


def test_a_scenario_with_no_tests_to_try_is_not_called_sound(lab):
    assert "nothing to check" in lab("tasks", "check", code=1)


def test_every_built_in_check_is_tried_on_the_solution(suite):
    suite.scenario["tasks"][0]["hidden"]["command"] = "sh tests/word.sh"
    suite.scenario["tasks"][0]["test_command"] = "false"
    suite.scenario["validation"][0]["metrics"].append("tests")
    output = suite("tasks", "check", "--repeats", 1, code=1)
    assert "ant  has a solution that fails another check\n      tests: the tests exited 1" in output
    # The visible tests of the other pass once they are updated, as an agent would update them.
    assert "ok  bee" in output


def test_hidden_tests_that_no_run_would_be_scored_on_fail_the_check(suite):
    suite.scenario["validation"][0]["metrics"] = ["delivered"]
    suite.scenario["verdict"]["criterion"] = "delivered"
    assert "No run will be scored on the hidden tests" in suite("tasks", "check", "--repeats", 1, code=1)


def test_a_solution_without_its_last_newline_applies(suite):
    suite.write({"ant.patch": (suite.folder / "ant.patch").read_text().rstrip()})
    assert "2 of 2 tasks sound" in suite("tasks", "check", "--repeats", 1)


@pytest.mark.slow
def test_a_message_that_only_the_tests_and_the_solution_hold_must_be_in_the_prompt(suite):
    patch = "--- /dev/null\n+++ b/say.sh\n@@ -0,0 +1 @@\n+echo 'the shelf is empty'\n"
    suite.write({"ant.patch": patch, "ant.sh": "sh say.sh | grep 'shelf is empty'\n"})
    suite.scenario["tasks"][0]["prompt"] = {"text": "Write say.sh, which complains."}
    output = suite("tasks", "check", "--repeats", 1, code=1)
    assert "nor the prompt of 'base': 'shelf is empty'" in output
    suite.scenario["tasks"][0]["prompt"] = {"text": "Write say.sh, which says that the shelf\nis empty."}
    assert "2 of 2 tasks sound" in suite("tasks", "check", "--repeats", 1)
