import sys

import pytest

from tests.support import commit


def by_cell(lab, **scripts):
    """A shell validator of the metric `ok`, which does one thing for each cell."""
    cases = "".join(f'*\'"cell": "{cell}"\'*) {script};;\n' for cell, script in scripts.items())
    lab.write({"score.sh": f'#!/bin/sh\ncase "$(cat $1)" in\n{cases}esac\n'})
    lab.scenario["variants"] = {cell: {"model": cell} for cell in scripts}
    lab.scenario["validation"][1:] = [{"mode": "script", "command": "./score.sh", "metrics": ["ok"]}]
    lab.scenario["verdict"]["criterion"] = "ok"


def answer(value, more=""):
    return f"""echo '{{"metrics": {{"ok": {value}{more}}}}}'"""


def test_only_a_sound_answer_becomes_a_number(lab):
    by_cell(
        lab,
        base="echo '{log'; " + answer("true", ', "delivered": false'),
        pretty=r"""printf '{\n "metrics": {\n  "ok": false\n }\n}\n'""",
        null=answer("null"),
        unjudged="""echo '{"metrics": {"ok": false}, "unjudged": {"ok": "no compiler"}}'""",
        string=answer('"false"'),
        number=answer("1"),
        nan=answer("NaN"),
        absent="""echo '{"metrics": {}}'""",
        silent="echo hello",
        crash=f"{answer('true')}; echo it broke >&2; exit 3",
    )
    lab("run", code=1)
    rows = {row["cell"]: row for row in lab.rows()}
    assert {cell: row["metrics"]["ok"] for cell, row in rows.items() if row["state"] == "valid"} == {
        "base": True, "pretty": False, "null": None, "unjudged": None,
    }  # fmt: skip
    assert (rows["base"]["metrics"]["delivered"], rows["unjudged"]["reasons"]) == (
        True,
        {"ok": "no compiler"},
    )
    causes = {
        "string": "'false'",
        "number": "true or false",
        "nan": "finite",
        "absent": "no value for 'ok'",
        "silent": "JSON",
        "crash": "exited 3",
    }
    for cell, cause in causes.items():
        assert (rows[cell]["state"], cause in rows[cell]["detail"]) == ("validator_failed", True), rows[cell]
    assert "it broke" in (lab.run_folder(rows["crash"]) / "validation/script.log").read_text()


def test_a_failed_rescoring_leaves_no_old_report_and_is_tried_again(lab):
    by_cell(lab, base=answer("true"), rule=answer("true"))
    lab("run")
    lab("render", "--reference", "rule")
    by_cell(lab, base=answer("true"), rule=f"test -f {lab.root}/mended && {answer('false')}")
    assert "validator 'script' failed" in lab("render", code=1)
    assert lab.read("synthesis.json")["complete"] is False
    assert not list(lab.archive.glob("synthesis_ref*"))
    (lab.root / "mended").touch()
    lab("render")
    assert (lab.row("rule")["metrics"]["ok"], lab.launches) == (False, 2)


def test_a_validator_that_no_longer_parses_leaves_no_report_looking_current(lab):
    lab.validator("return {'n': 1}", ["n"])
    lab("run")
    lab.validator("return {", ["n"])
    assert "does not parse" in lab("render", code=1)
    assert lab.read("synthesis.json")["complete"] is False


@pytest.mark.slow
def test_a_validator_that_hangs_fails_at_the_timeout(lab):
    by_cell(lab, base="sleep 60")
    lab("run", "--timeout", "1", code=1)
    assert "timed out" in lab.row()["detail"]


def test_a_patch_edited_in_the_archive_is_not_scored(lab):
    lab("run")
    (lab.run_folder(lab.row()) / "diff.patch").write_text("")
    assert "missing or was edited" in lab("replay", lab.archive, "--rescore", code=1)
    assert lab.launches == 2


def test_the_built_in_checks(lab):
    lab.scenario["task"] |= {
        "scope": ["src"],
        "test_command": "grep -q fixed src/b.txt",
        "prepare": ["test ! -f broken"],
    }
    lab.scenario["validation"][0]["metrics"] = ["delivered", "in_scope", "tests", "lines_changed"]
    lab.scenario["variants"] = {name: {"model": name} for name in ("base", "wide", "idle", "broken")}
    lab.scenario["agent"]["command"] += " {model}"
    lab.agent(
        "mkdir __pycache__; echo x > __pycache__/a.pyc\n"
        "case $1 in base) echo fixed > src/b.txt;; wide) echo x >> a.txt;; broken) touch broken;; esac"
    )
    lab("run")
    assert {row["cell"]: list(row["metrics"].values()) for row in lab.rows()} == {
        "base": [True, True, True, 2],
        "wide": [True, False, False, 1],
        "idle": [False, True, False, 0],
        "broken": [True, False, False, 0],
    }
    assert lab.row("wide")["reasons"]["in_scope"] == "outside the scope: a.txt"


def test_a_test_runner_that_this_machine_lacks_is_never_a_failed_test(either):
    lab = either
    lab.scenario["task"]["test_command"] = "no-such-runner"
    lab.scenario["validation"][0]["metrics"].append("tests")
    assert "'no-such-runner', which is not on PATH" in lab("run", code=1)
    lab.scenario["task"]["prepare"] = "true"
    lab("run", code=1)
    assert lab.row()["state"] == "validator_failed"


def test_validators_do_not_see_each_others_writes(lab):
    body = (
        "clean = (run.repo / 'src/b.txt').exists()\n(run.repo / 'src/b.txt').unlink()\nreturn "
        "{run.declared[0]: clean}"
    )
    lab.validator(body, ["first"])
    lab.scenario["validation"].append({"mode": "script", "command": "score.py", "metrics": ["second"]})
    lab("run")
    assert [row["metrics"] for row in lab.rows()] == [
        {"delivered": True, "touched": ["a.txt"], "first": True, "second": True}
    ] * 2


def test_assay_gives_the_run_to_a_validator(lab):
    commit(lab.repo, {"src/c.txt": "three\n"}, tag="v1")
    lab.scenario["task"] |= {"test_command": "grep -q edit a.txt", "artefacts": ["*.tmp"]}
    lab.agent("echo edit >> a.txt; echo changed > src/b.txt; touch src/x.tmp")
    body = """
if 'AGENTS.md' in [path.name for path in run.repo.iterdir()]:
    run.probe(['echo', 'no json'])
script = 'echo "[$(ls src | wc -l), $(wc -l < a.txt), $(cat p/new)]"'
return {
    'parts': [run.etalon, run.prompt, run.response, run.files_at_etalon,
              run.touched, run.artefacts, run.given],
    'sources': run.sources_at_etalon('src/*', exclude='*/c.txt'),
    'probe': run.probe(['sh', '-c', script], write={'p/new': '7'}, append={'a.txt': 'x\\n'}, drop='*.tmp'),
    'tests': run.tests(),
    'unsure': Metric.unjudged('no way to tell'),
}"""
    lab.validator(body, ["parts", "sources", "probe", "tests", "unsure"])
    lab("run")
    files, metrics = ["a.txt", "src/b.txt"], lab.row()["metrics"]
    assert metrics["parts"] == [
        "v1",
        "Do the task",
        "done",
        [*files, "src/c.txt"],
        [*files, "src/x.tmp"],
        ["src/x.tmp"],
        [],
    ]
    assert [metrics[name] for name in ("sources", "probe", "tests", "unsure")] == [
        "two\n",
        [2, 3, 7],
        True,
        None,
    ]
    assert (lab.row("rule")["metrics"]["tests"], "no JSON" in lab.row("rule")["reasons"]["tests"]) == (
        None,
        True,
    )


def test_a_criterion_that_no_run_meets_is_pointed_out_with_its_reason(lab):
    lab.scenario["task"]["test_command"] = "sh -c 'echo no module named pytset; exit 1'"
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.scenario["verdict"]["criterion"] = "tests"
    line = next(line for line in lab("run").splitlines() if "false in every run" in line)
    assert "pytset" in line


def test_a_validator_on_assay_runs_under_our_interpreter_even_when_python_is_named(lab):
    lab.validator("return {}", ["n"])
    lab.scenario["validation"][1]["command"] = "python3 score.py --flag"
    assert lab.load().validators[1].command == (sys.executable, str(lab.folder / "score.py"), "--flag")


def test_a_validator_written_for_the_earlier_trysquare_gives_the_same_numbers(either):
    lab = either
    lab.one_cell()
    lab.write({"probe.sh": "echo [$(find . -name b.txt | wc -l), $(cat $(dirname $0)/seven)]", "seven": "7"})
    body = """
from pathlib import Path
try:
    run.probe(['sleep', '9'], timeout=0.2)
except ProbeTimeout as error:
    hung = isinstance(error, CannotJudge)
probe = run.probe(['sh', str(Path(__file__).with_name('probe.sh'))], drop='b.txt')
judged = [Metric(0).judged, Metric.unjudged('').judged]
return {'seen': [hung, probe, run.sources_at_etalon('b.txt'), *judged]}"""
    lab.validator(body, ["seen"])
    lab("run")
    assert lab.row()["metrics"]["seen"] == [True, [0, 7], "two\n", True, False]


@pytest.mark.parametrize("guard", ["", "if __name__ == '__main__':\n    "])
def test_a_python_validator_that_cannot_be_imported_is_refused_before_any_spend(lab, guard):
    lab.validator("return {'n': 1}", ["n"])
    lab.write({"score.py": f'"""Mine."""\nfrom trysquare.assay import Absent\n{guard}print(1)\n'})
    for command in ("validate", "run"):
        assert "cannot import name 'Absent'" in lab(command, code=1)
    assert lab.launches == 0
