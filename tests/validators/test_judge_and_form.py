import tomllib

import pytest
import tomli_w

pytestmark = pytest.mark.slow

ANSWER = (
    """echo '{"usage": {"input": 1000, "output": 5}, "metrics": {"neat": true}, "reasons": """
    """{"neat": "tidy"}}'"""
)


@pytest.fixture
def judged(lab):
    script = f"cat >> {lab.root}/asked; ls >> {lab.root}/asked; test -f {lab.root}/mute && exit 0; {ANSWER}"
    lab.write({"judge.sh": f"#!/bin/sh\n{script}\n"})
    lab.scenario["validation"].append(
        {"mode": "judge", "command": "./judge.sh", "rubric": "Is it neat?", "metrics": ["neat"]}
    )
    return lab


def asked(lab):
    return (lab.root / "asked").read_text()


def test_a_judge_is_blind_and_paid_once(judged):
    lab = judged
    assert "is blind" in lab("run")
    assert [
        (row["metrics"]["neat"], row["reasons"]["neat"], row["usage"]["input"]) for row in lab.rows()
    ] == [(True, "tidy", 100)] * 2
    assert "+edit" in asked(lab)
    assert not [
        word for word in ("base", "rule", "Be careful", "AGENTS", "Do the task") if word in asked(lab)
    ]
    lab.scenario["task"]["scope"] = ["src"]
    lab.doit("run", "-a")
    lab("replay", lab.archive, "--rescore")
    assert asked(lab).count("Is it neat?") == 2
    assert "2 000" in lab.read("synthesis.md").replace("\u202f", " ").replace("\xa0", " ")


def test_an_edited_judge_is_refused_until_it_is_renamed_and_render_never_asks_it(judged):
    lab = judged
    lab("run")
    lab.scenario["validation"][1]["rubric"] = "Is it very neat?"
    assert "! CHANGED: the judge" in lab("run", code=1)
    lab.scenario["validation"][1]["name"] = "second"
    lab("render", code=1)
    assert (lab.row()["state"], "very neat" in asked(lab)) == ("unscored", False)
    assert "2 calls to pay for" in lab("run")
    assert (asked(lab).count("very neat"), lab.launches) == (2, 2)


def test_a_judge_without_an_answer_fails_the_validator_and_is_asked_again_later(judged):
    lab = judged
    (lab.root / "mute").touch()
    lab("run", code=1)
    assert (lab.row()["state"], "neat" in lab.row()["metrics"]) == ("validator_failed", False)
    (lab.root / "mute").unlink()
    lab("run")
    assert (lab.row()["state"], lab.launches) == ("valid", 2)


def test_the_plan_says_when_a_piece_unblinds_the_judge(judged):
    judged.scenario["validation"][1]["pieces"] = ["prompt", "diff"]
    assert "is blind" in judged("validate")
    judged.scenario["variants"]["rule"] = {"prompt": "Do it differently"}
    assert "not blind" in judged("run", "--dry-run")


def test_a_form_names_no_cell_and_its_answers_are_never_overwritten(lab):
    lab("run")
    lab.scenario["validation"].append({"mode": "form", "metrics": ["neat"]})
    lab.scenario["verdict"]["criterion"] = "neat"
    lab("form")
    text = lab.read("form.toml")
    sheets = tomllib.loads(text)["run"]
    assert not [cell for cell in ("base", "rule") if cell in text]
    assert all("+edit" in lab.read(sheet["diff"]) for sheet in sheets)

    def ingest(*answers, code=0):
        filled = [
            sheet | {"metrics": {"neat": answer}} for sheet, answer in zip(sheets, answers, strict=True)
        ]
        lab.write({"filled.toml": tomli_w.dumps({"run": filled})})
        return lab("form", "--ingest", "filled.toml", code=code)

    assert "'ture'" in ingest(True, "ture", code=1)
    assert "one way" in ingest(True, 3, code=1)
    assert "Recorded 1 answer" in ingest("No", "")
    assert sorted(row["state"] for row in lab.rows()) == ["unscored", "valid"]
    assert "never overwritten" in ingest(True, True)
    assert {row["id"]: row["metrics"]["neat"] for row in lab.rows()} == {
        sheets[0]["id"]: False,
        sheets[1]["id"]: True,
    }
    assert lab.read("synthesis.json")["complete"]
    lab("run")
    assert lab.launches == 2


def test_a_form_is_refused_for_runs_that_were_measured_again(lab):
    lab.scenario["validation"].append({"mode": "form", "metrics": ["neat"]})
    lab("run", code=1)
    lab("form")
    lab.write({"filled.toml": lab.read("form.toml").replace('neat = ""', "neat = true")})
    lab.agent("echo other work > a.txt")
    lab("run", "--overwrite", code=1)
    assert "not the run that this form showed" in lab("form", "--ingest", "filled.toml", code=1)


def test_a_judges_answers_pass_for_no_other_validators_and_are_not_written_over(judged):
    lab = judged
    judge = lab.scenario["validation"][1]
    judge["name"] = "quality"
    lab("run")
    lab.scenario["validation"][1] = {"mode": "form", "name": "quality", "metrics": ["neat"]}
    assert "another `name`" in lab("form", code=1)
    lab.validator("return {'neat': False}", ["neat"])
    lab.scenario["validation"][1]["name"] = "quality"
    assert "another `name`" in lab("render", code=1)
    lab.scenario["validation"][1] = judge
    lab("run")
    assert (lab.row()["metrics"]["neat"], asked(lab).count("Is it neat?")) == (True, 2)


def test_judges_of_archived_runs_keep_to_the_concurrency(judged):
    lab, judge = judged, judged.scenario["validation"].pop()
    lab.scenario["protocol"] |= {"repetitions": 2, "concurrency": 1}
    lab("run")
    alone = f"mkdir {lab.root}/busy || exit 1; sleep 0.1; rmdir {lab.root}/busy"
    lab.write({"judge.sh": f"#!/bin/sh\n{alone}; {ANSWER}\n"})
    lab.scenario["validation"].append(judge)
    lab("run")
    assert [row["metrics"]["neat"] for row in lab.rows()] == [True] * 4
