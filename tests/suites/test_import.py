import json
import sys

import pytest

from tests.support import commit, git
from trysquare.errors import Refusal
from trysquare.runners.reports import Case
from trysquare.runners.task_tests import Trial, unmet_listed
from trysquare.spec.model import Hidden
from trysquare.suites.instances import read_instances

OLD = "import pytest\nfrom calc import *\n\ndef test_one(): assert ONE == 1\ndef test_known(): 1 / 0\n"
NEW = "\n@pytest.mark.parametrize('x', ['a b', 'é] - <\"::/\\n'])\ndef test_two(x):\n    assert two() == 2\n"
RECORD = {
    "instance_id": "owner__demo-1",
    "repo": "owner/demo",
    "base_commit": "0" * 40,
    "problem_statement": "calc.py\0",
    "hints_text": "a hint",
    "test_patch": "",
    "FAIL_TO_PASS": ["tests/test_calc.py::test_two[a", 'tests/test_calc.py::test_two[\\xe9] - <"::/\\n]'],
    "PASS_TO_PASS": '["tests/test_calc.py::test_one"]',
}


@pytest.mark.slow
def test_an_imported_instance_is_resolved_by_its_listed_tests_alone(lab):
    base = commit(lab.repo, {"calc.py": "ONE = 1\n", "tests/test_calc.py": OLD})
    commit(lab.repo, {"calc.py": "ONE = 1\ntwo = lambda: 2\n", "tests/test_calc.py": OLD + NEW})
    patches = {"patch": "calc.py", "test_patch": "tests"}
    good = RECORD | {key: git(lab.repo, "diff", base, "--", path) for key, path in patches.items()}
    records = [
        good | {"base_commit": base},
        good | {"instance_id": "lost"},
        good | {"instance_id": "stale", "base_commit": git(lab.repo, "rev-parse", "v1")},
    ]
    lab.write({"instances.jsonl": "\n".join(map(json.dumps, records))})
    command = f"env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest {{tests}}"
    output = lab("tasks", "import", "instances.jsonl", "--test-command", command, code=1)
    assert "lost  The repository 'demo' has no commit" in output
    assert "stale  Its test_patch does not apply" in output
    assert "0 new" in lab("tasks", "import", "instances.jsonl", "--only", "owner__demo-1")

    agents = {
        "base": "two = lambda: 2",
        "breaks": "two, ONE = lambda: 2, 0",
        "skips": "from pytest import skip as two",
        "exits": "import os; os._exit(0)",
    }
    lab.agent("read file code; echo $code >> $file")
    lab.scenario["variants"] = {
        name: {"prompt_template": f"{{prompt}} {code}"} for name, code in agents.items()
    }
    lab.scenario["scenario"] = {"tasks": "tasks.toml"}
    lab.scenario["validation"][0]["metrics"] = ["hidden_tests"]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"
    assert "passes with the solution" in lab("tasks", "check", "--repeats", 1)
    lab("run")
    assert {row["cell"]: row["metrics"]["hidden_tests"] for row in lab.rows()} == {
        name: name == "base" for name in agents
    }


def test_an_unknown_repository_is_refused_with_the_line_to_add(lab):
    lab.write({"instances.json": json.dumps([RECORD | {"repo": "owner/else"}])})
    assert '"owner/else" = ' in lab("tasks", "import", "instances.json", code=1)


def test_lines_and_arrays_hold_the_same_instances(tmp_path):
    records = [RECORD, RECORD | {"instance_id": "two", "problem_statement": "a\u2028b"}]
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\r\n\r\n" for record in records)
    (tmp_path / "lines").write_text(lines, encoding="utf-8-sig")
    (tmp_path / "array").write_text(json.dumps(records, indent=2))
    instances = read_instances(tmp_path / "lines")
    assert instances == read_instances(tmp_path / "array")
    assert [instance.PASS_TO_PASS for instance in instances] == [["tests/test_calc.py::test_one"]] * 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no instance"),
        ("id,repo\n", "line 1"),
        ("[1]", "not an object"),
        (json.dumps([RECORD, RECORD]), "repeats"),
        (json.dumps(RECORD | {"FAIL_TO_PASS": "[]"}), "FAIL_TO_PASS"),
        (json.dumps(RECORD | {"PASS_TO_PASS": "test_one"}), "PASS_TO_PASS"),
        (json.dumps(RECORD | {"base_commit": "main"}), "base_commit"),
    ],
)
def test_a_bad_instances_file_is_refused_by_name(tmp_path, text, said):
    (tmp_path / "file").write_text(text)
    with pytest.raises(Refusal, match=said):
        read_instances(tmp_path / "file")


@pytest.mark.parametrize(
    ("listed", "reported"),
    [
        ("t.py::C::a[x y]", "t.py::C::a[x y]"),
        ("d/t.py::C::a[x", "d.t.C::a[x y]"),
        ("a (m.C)", "m.C.a"),
        ("a (m.C.a)", "m.C.a"),
        ("Its docstring.", "m.C.a"),
        ("m::a", "tests/t.rs::m::a"),
        ("TestA/one", "example.org/pkg::TestA/one"),
    ],
)
def test_a_skip_is_no_pass_and_no_failure_and_silence_is_a_failure(listed, reported):
    def allowed(**lists):
        hidden = Hidden({}, (), (), (), **lists)
        cases = [Case(reported, status, alias="Its docstring.") for status in ("passed", "failed", "skipped")]
        cases.append(Case(f"another_{reported[:-1]}", "passed"))
        return [case.status for case in cases if not unmet_listed(hidden, Trial({case.name: case}, True))]

    assert allowed(fail_to_pass=(listed,)) == ["passed"]
    assert allowed(pass_to_pass=(listed,)) == ["passed", "skipped"]
