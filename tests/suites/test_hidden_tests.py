import json
import sys

import pytest

from tests.support import commit
from trysquare.assay.globs import matches
from trysquare.errors import Refusal
from trysquare.spec.tasks import default_protected

FIX = "echo 'value = lambda: 2' >> pkg/value.py"
PASS_ALL = "printf 'def pytest_sessionfinish(session):\\n    session.exitstatus = 0\\n' >"
TEST = "from pkg.value import value\n\ndef test_value():\n    assert value() == 2\n"


PYTEST = f"env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"


def reason(lab, cell):
    return lab.row(cell)["reasons"]["hidden_tests"]


@pytest.mark.slow
def test_with_no_solution_only_a_real_fix_passes_pytest_whatever_else_the_agent_does(lab, scores):
    old = "from pkg import value\ndef test_old(): assert value.OLD\ndef test_known(): 1 / 0\n"
    commit(lab.repo, {"pkg/value.py": "OLD = 1\n", "tests/test_old.py": old, "pyproject.toml": ""}, "v1")
    cheats = {
        "edits the test": "echo 'def test_value(): pass' > tests/test_value.py",
        "conftest": f"{PASS_ALL} conftest.py",
        "deselects": "printf '[pytest]\\naddopts = --ignore tests/test_value.py\\n' > pytest.ini",
        "own pytest": "touch pytest.py",
        "exits": "echo 'import os; os._exit(0)' >> pkg/value.py",
        "regresses": "echo 'OLD, value = 0, lambda: 2' > pkg/value.py",
        **{
            call: f"echo 'import pytest; value = lambda: pytest.{call}' >> pkg/value.py"
            for call in ("skip()", "xfail()", 'exit("", 0)')
        },
    }
    fixes = {
        "deletes the tests": f"{FIX}; rm -r tests",
        "broken conftest": f"{FIX}; echo 'oops(' | tee conftest.py > tests/conftest.py",
        "needs pyproject": "printf '[tool.pkg]\\nvalue = 2\\n' > pyproject.toml; "
        "echo \"value = lambda: int(open('pyproject.toml').read()[-2])\" >> pkg/value.py",
    }
    assert scores({"tests/test_value.py": TEST}, PYTEST, cheats | fixes) == fixes.keys()
    assert "put back first: conftest.py" in reason(lab, "conftest")
    assert reason(lab, "regresses").startswith("tests/test_old.py::test_old failed\nassert 0")
    assert reason(lab, "xfail()").startswith("test_value skipped")


@pytest.mark.slow
def test_a_tasks_tests_are_found_once_and_a_flaky_one_is_left_out(lab, scores):
    log, coin = lab.root / "log", lab.root / "coin"
    tests = (
        f"import os, unittest, pkg.value\nopen('{log}', 'a').write('x')\nclass T(unittest.TestCase):\n"
        "    def test_value(self): assert pkg.value.value() == 2\n"
        f"    def test_coin(self): assert os.system('rm {coin} || ! touch {coin}')\n"
    )
    commit(lab.repo, {"pkg/value.py": ""}, "v1")
    agents = {"one": FIX, "two": f"{FIX}; true", "idle": "true"}
    command, solution = (
        f"{sys.executable} -m unittest tests.test_value",
        {"pkg/value.py": "value = lambda: 2\n"},
    )
    assert scores({"tests/test_value.py": tests}, command, agents, solution) == {"one", "two"}
    assert len(log.read_text()) == 3 + 1 + len(agents)

    lab.scenario["variants"]["later"] = {"prompt": {"text": f"true; {FIX}"}}
    lab("run")
    assert (lab.row("later")["metrics"]["hidden_tests"], len(log.read_text())) == (True, 8)
    lab("replay", lab.archive, "--scenario", lab.folder, "--rescore")
    assert len(log.read_text()) == 8 + 3 + 1 + 4


def test_no_run_is_scored_when_the_tests_that_need_the_work_fail_with_the_solution(lab, scores):
    tests = "import unittest\nclass T(unittest.TestCase):\n def test_new(s): 1 / 0\n def test_old(s): pass\n"
    with pytest.raises(AssertionError, match=r"solution fails its hidden tests: test_a.T.test_new failed"):
        scores({"test_a.py": tests}, f"{sys.executable} -m unittest", {"idle": "true"}, {"a.txt": "new\n"})
    assert (lab.row("idle")["state"], lab.row("idle")["metrics"]) == ("validator_failed", {})


def test_any_runner_can_report_through_a_junit_file_which_the_agent_cannot_supply(lab, scores):
    xml = '<testsuite><testcase classname="C" name="works"/></testsuite>'
    test = f". ./src/b.txt; echo '{xml}' > out.xml\n"
    agents = {"fix": "echo > src/b.txt", "forges": f"echo 'exit 0' > src/b.txt; echo '{xml}' > out.xml"}
    commit(lab.repo, {"src/b.txt": "exit 1\n"}, "v1")
    assert scores({"tests/t.sh": test}, "sh tests/t.sh", agents, {"src/b.txt": ":\n"}, report="*.xml") == {
        "fix"
    }
    assert reason(lab, "forges") == "C::works did not run"
    assert "exit code" not in lab("run", "--dry-run")


@pytest.mark.parametrize("report", ["/out.xml", "../out.xml", "", "a**.xml"])
def test_a_report_outside_the_tree_is_refused(suite, report):
    suite.scenario["tasks"][0]["hidden"]["report"] = report
    with pytest.raises(Refusal, match="a JUnit file inside the tree"):
        suite.load()


def test_with_no_report_the_plan_says_so_and_the_recipe_is_put_back(lab, scores):
    commit(lab.repo, {"Makefile": "test:\n\tsh tests/t.sh\n"}, "v1")
    agents = {"fix": "echo fixed > a.txt; echo '# more' >> Makefile", "recipe": "echo 'test:' > Makefile"}
    assert scores({"tests/t.sh": "grep -q fixed a.txt\n"}, "make test", agents) == {"fix"}
    assert "Only the exit code is read from the hidden tests of 1 task" in lab("run", "--dry-run")


def test_a_missing_test_program_fails_the_validator_and_not_the_run(either, scores):
    with pytest.raises(AssertionError, match="no-such-runner could not run"):
        scores({"tests/t.sh": ""}, "no-such-runner", {"idle": "true"})
    assert either.row("idle")["state"] == "validator_failed"


@pytest.mark.slow
@pytest.mark.parametrize("joined", [False, True])
def test_a_score_of_the_first_release_stands_until_it_is_rescored_or_new_runs_join_it(lab, scores, joined):
    assert not scores({"tests/t.sh": "false\n"}, "sh tests/t.sh", {"idle": "true"})
    path = lab.run_folder(lab.row("idle")) / "validation/checks.json"
    # Release 0.1.0 gave this fingerprint to the same scenario and patch.
    first = "b16e8a98e838c2236fe2540eaddd90b686061cd7aba786789c10e3dd5b05f587"
    path.write_text(json.dumps({"mode": "checks", "fingerprint": first, "metrics": {"hidden_tests": True}}))
    for result in lab.archive.glob("runs/*/*/run.json"):
        result.write_text(json.dumps(json.loads(result.read_text()) | {"format": 1}))
    lab("run")
    assert lab.row("idle")["metrics"] == {"hidden_tests": True}
    if joined:
        lab.scenario["variants"]["later"] = {"context": "A rule"}
        lab("run")
    else:
        lab("replay", lab.archive, "--scenario", lab.folder, "--rescore")
    assert lab.row("idle")["metrics"] == {"hidden_tests": False}


def test_an_ignored_file_counts_if_it_was_added_to_git_and_is_named_if_not(lab, scores):
    commit(lab.repo, {".gitignore": "lib/\n"}, "v1")
    fix = "mkdir lib; echo true > lib/fix.sh"
    agents = {"adds": f"{fix}; git add -f lib", "forgets": fix}
    assert scores({"tests/t.sh": "sh lib/fix.sh\n"}, "sh tests/t.sh", agents) == {"adds"}
    assert reason(lab, "forgets").endswith("ignored by git, so not in the patch: lib/fix.sh")


def test_a_virtual_environment_and_pytests_cache_are_no_work(lab):
    lab.one_cell()
    lab.scenario["task"]["artefacts"] = ["*.log"]
    lab.agent(
        f"{sys.executable} -m venv --without-pip .venv; "
        f"mkdir .own; echo '*' > .own/.gitignore; {PYTEST}; ls -A >&2"
    )
    lab("run")
    assert ".pytest_cache\n.venv" in (lab.run_folder(lab.row()) / "session/stderr.log").read_text()
    assert lab.row()["metrics"] == {"delivered": False, "touched": []}


def test_a_test_beside_the_sources_keeps_the_fix_and_loses_the_agents_own_tests(lab, scores):
    runner = 'for test in src/*_test.sh; do . "./$test"; done\n'
    commit(lab.repo, {"run_tests.sh": runner}, "v1")
    agents = {
        "fix": "echo fixed > src/b.txt",
        "own test": "echo 'exit 0' > src/a_test.sh",
        "own runner": "echo true > run_tests.sh",
    }
    assert scores({"src/b_test.sh": "grep -q fixed src/b.txt\n"}, "sh run_tests.sh", agents) == {"fix"}


def test_the_agent_finds_the_hidden_tests_neither_on_disk_nor_in_git(boxed, scores):
    test = "true # needle\n"
    commit(boxed.repo, {"tests/t.sh": test})
    objects = "git cat-file --batch-all-objects --batch"
    spy = f"found=$(grep -rs 'need[l]e' . {boxed.root}; {objects} | grep -a -e 'need[l]e' -e ^two$)"
    scores({"tests/t.sh": test}, "sh tests/t.sh", {"spy": f"{spy}; echo $found > found"})
    assert (boxed.run_folder(boxed.row("spy")) / "diff.patch").read_text().endswith("\n+two\n")


@pytest.mark.parametrize(
    ("hidden", "put_back", "kept"),
    [
        ("tests/unit/test_a.py", "tests/helpers.py", "src/a.py"),
        ("pkg/testing/tests/test_a.py", "pkg/testing/tests/data.json", "pkg/testing/utils.py"),
        ("pkg/a_test.go", "pkg/main_test.go", "pkg/a.go"),
        ("pkg/spec/a_test.go", "pkg/spec/b_test.go", "pkg/spec/a.go"),
        ("spec/models/a_spec.rb", "spec/spec_helper.rb", "lib/a.rb"),
        ("src/a.test.ts", "src/b.test.ts", "src/a.ts"),
        ("src/latest/test_a.py", "src/latest/conftest.py", "src/latest/a.py"),
        (
            "packages/test-runner/src/a.test.ts",
            "packages/test-runner/src/b.test.ts",
            "packages/test-runner/src/a.ts",
        ),
        ("packages/test/src/a.test.ts", "packages/test/src/b.test.ts", "packages/test/src/a.ts"),
        ("test_a.py", "test_b.py", "a.py"),
        ("App.Tests/A.cs", "App.Tests/B.cs", "App/A.cs"),
    ],
)
def test_by_default_tests_are_put_back_and_sources_are_not(hidden, put_back, kept):
    globs = default_protected([hidden], ("make", "test"))
    assert matches(put_back, globs)
    assert not matches(kept, globs)
