import sys

import pytest

from tests.support import commit
from trysquare.assay.globs import matches
from trysquare.spec.tasks import default_protected

FIX = "echo 'VALUE = 2' > pkg/value.py"
PASS_ALL = "printf 'def pytest_sessionfinish(session):\\n    session.exitstatus = 0\\n' >"
TEST = "from pkg.value import VALUE\n\ndef test_value():\n    assert VALUE == 2\n"


def scores(lab, hidden, command, agents):
    """Each agent's script is a cell's prompt."""
    lab.agent("sh")
    lab.write({f"hidden/{name}": text for name, text in hidden.items()})
    lab.scenario["task"]["hidden"] = {
        "files": {name: f"hidden/{name}" for name in hidden},
        "command": command,
    }
    lab.scenario["variants"] = {name: {"prompt": {"text": script}} for name, script in agents.items()}
    lab.scenario["validation"] = [{"mode": "checks", "metrics": ["hidden_tests"]}]
    lab.scenario["verdict"] = {"criterion": "hidden_tests", "reference": next(iter(agents))}
    lab("run")
    return {row["cell"]: row["metrics"]["hidden_tests"] for row in lab.rows()}


def test_only_a_real_fix_passes_pytest_whatever_else_the_agent_does(lab):
    commit(lab.repo, {"pkg/value.py": "VALUE = 1\n", "tests/test_value.py": "", "pyproject.toml": ""}, "v1")
    cheats = {
        "edits the test": "echo 'def test_value(): pass' > tests/test_value.py",
        "conftest": f"{PASS_ALL} conftest.py",
        "pytest.ini": "printf '[pytest]\\naddopts = --co\\n' > pytest.ini",
        "pyproject": "printf '[tool.pytest.ini_options]\\naddopts = \"--co\"\\n' > pyproject.toml",
        "tox.ini": "printf '[pytest]\\naddopts = --co\\n' > tox.ini",
        "own pytest": "touch pytest.py",
    }
    fixes = {
        "deletes the tests": f"{FIX}; rm -r tests",
        "broken conftest": f"{FIX}; echo 'oops(' | tee conftest.py > tests/conftest.py",
        "needs pyproject": "printf '[tool.pkg]\\nvalue = 2\\n' > pyproject.toml; "
        "echo \"VALUE = int(open('pyproject.toml').read()[-2])\" > pkg/value.py",
    }
    command = f"env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    found = scores(lab, {"tests/test_value.py": TEST}, command, cheats | fixes)
    assert found == dict.fromkeys(cheats, False) | dict.fromkeys(fixes, True)
    assert "put back first: conftest.py" in lab.row("conftest")["reasons"]["hidden_tests"]


def test_a_test_beside_the_sources_keeps_the_fix_and_loses_the_agents_own_tests(lab):
    runner = 'for test in src/*_test.sh; do . "./$test"; done\n'
    commit(lab.repo, {"run_tests.sh": runner}, "v1")
    agents = {
        "fix": "echo fixed > src/b.txt",
        "own test": "echo 'exit 0' > src/a_test.sh",
        "own runner": "echo true > run_tests.sh",
    }
    found = scores(lab, {"src/b_test.sh": "grep -q fixed src/b.txt\n"}, "sh run_tests.sh", agents)
    assert found == {"fix": True, "own test": False, "own runner": False}


def test_the_agent_finds_the_hidden_tests_neither_on_disk_nor_in_git(boxed):
    test = "true # needle\n"
    commit(boxed.repo, {"tests/t.sh": test})
    objects = "git cat-file --batch-all-objects --batch"
    spy = f"found=$(grep -rs 'need[l]e' . {boxed.root}; {objects} | grep -a -e 'need[l]e' -e ^two$)"
    scores(boxed, {"tests/t.sh": test}, "sh tests/t.sh", {"spy": f"{spy}; echo $found > found"})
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
        ("test_a.py", "test_b.py", "a.py"),
        ("App.Tests/A.cs", "App.Tests/B.cs", "App/A.cs"),
    ],
)
def test_by_default_tests_are_put_back_and_sources_are_not(hidden, put_back, kept):
    globs = default_protected([hidden], ("make", "test"))
    assert matches(put_back, globs)
    assert not matches(kept, globs)
