"""The tests give on the rebuilt tree what they would have given on the agent's."""

import pytest

from tests.support import commit

pytestmark = pytest.mark.slow


@pytest.fixture
def tested(lab):
    lab.one_cell()
    lab.scenario["validation"][0]["metrics"] = ["delivered", "tests"]
    return lab


def test_a_module_that_setup_cached_does_not_hide_an_edit_of_the_same_size(tested):
    lab = tested
    commit(lab.repo, {"m.py": "X = 1\n", ".gitignore": "__pycache__\n"}, tag="v1")
    lab.scenario["task"] |= {
        "setup": "python3 -m compileall -q m.py",
        "test_command": "python3 -c 'import m; assert m.X == 2'",
    }
    lab.agent("test -z \"$(git status -s)\" && echo 'X = 2' > m.py")
    lab("run")
    assert lab.row()["metrics"]["tests"] is True


def test_files_keep_the_order_in_which_the_agent_wrote_them(tested):
    lab = tested
    lab.scenario["task"]["test_command"] = "sh -c 'test a.txt -nt built && test built -nt src/b.txt'"
    lab.agent("for file in src/b.txt built a.txt; do echo x >> $file; sleep 0.02; done")
    lab("run")
    assert lab.row()["metrics"]["tests"] is True


def test_a_plain_word_that_is_also_a_variables_value_is_scored_as_written(tested):
    lab = tested
    lab.env |= {"DB_PASSWORD": "postgres", "APP_ENV": "production"}
    lab.config["isolation"]["env"] = ["DB_PASSWORD", "APP_ENV"]
    lab.scenario["task"]["test_command"] = "grep -q postgresql a.txt"
    lab.agent("echo postgresql > a.txt", """echo '{"usage": {"input": 1}, "response": "for production"}'""")
    lab.validator("return {'kept': run.response == 'for production'}", ["kept"])
    lab("run")
    assert lab.row()["metrics"] == {"delivered": True, "tests": True, "kept": True}


def test_a_test_script_that_is_missing_fails_a_run_only_if_the_agent_removed_it(tested):
    lab = tested
    commit(lab.repo, {"t.sh": "#!/bin/sh\n"}, tag="v1")
    lab.agent("rm t.sh")
    lab.scenario["task"]["test_command"] = "./typo.sh"
    lab("run", code=1)
    assert lab.row()["state"] == "validator_failed"
    lab.scenario["task"]["test_command"] = "./t.sh"
    lab("render")
    assert lab.row()["metrics"]["tests"] is False


def test_tests_that_met_the_timeout_are_run_again_under_a_longer_one(tested):
    lab = tested
    lab.scenario["task"]["test_command"] = f"sh -c 'test -f {lab.root}/quick || sleep 60'"
    lab("run", "--timeout", "1")
    assert lab.row()["metrics"]["tests"] is False
    (lab.root / "quick").touch()
    lab("render")
    assert lab.row()["metrics"]["tests"] is True
