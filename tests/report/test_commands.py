"""gate, export and compare, on a matrix that was really run."""

import json

import pytest


def test_the_gate_answers_only_for_a_complete_and_current_matrix(lab):
    lab.scenario["protocol"]["repetitions"] = 4
    lab.scenario["verdict"]["better"] = "higher"
    lab.agent("if [ -f AGENTS.md ]; then echo edit >> a.txt; fi")
    gate = ("gate", "--cell", "rule")
    assert "Nothing has been measured" in lab(*gate, code=1)
    lab("run")
    assert lab(*gate).startswith("“rule” is better than “base” on delivered: 4/4 against 0/4")

    lab.scenario["verdict"]["better"] = "lower"
    assert "is worse" in lab(*gate, code=3)
    lab.scenario["verdict"]["better"] = "higher"
    lab.validator("return {'fine': True}", ["fine"])
    assert "8 runs waiting for a score" in lab(*gate, code=1)
    del lab.scenario["validation"][1]
    lab.scenario["variants"]["rule"]["context"] = "A rule that was never measured"
    assert "CHANGED" in lab(*gate, code=1)
    assert lab.launches == 8


@pytest.mark.slow
def test_a_matrix_is_exported_and_compared_with_another(lab):
    lab("run")
    first = lab.archive
    assert "2 files" in lab("export", "--format", "atif", "--to", "there")
    found = json.loads((lab.folder / "there" / "atif" / f"base_{lab.row()['id']}.json").read_text())
    assert [step["message"] for step in found["steps"]] == ["Do the task", "done"]

    lab.scenario["variants"]["rule"]["context"] = "Be bold"
    lab("run", "-o", "other")
    [difference] = [
        line for line in lab("compare", first, f"other/{first.name}").split("\n") if " in A" in line
    ]
    assert difference.startswith("  context: inputs/")
    assert difference.endswith("(“rule”)")
