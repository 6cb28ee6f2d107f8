"""An archive without its scenario, and a scenario that has moved on from its archive."""

import shlex
import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def suite(lab):
    """Two tasks, which only the cell with a rule solves."""
    lab.write({"check.sh": "grep -q edit a.txt # the hidden answer\n"})
    lab.scenario["task"] = {"repo": "demo", "etalon": "v1", "test_command": "sh check.sh"}
    lab.scenario["tasks"] = [task(name) for name in ("ant", "bee")]
    lab.scenario["protocol"]["repetitions"] = 3
    lab.scenario["validation"] = [{"mode": "checks", "metrics": ["hidden_tests"]}]
    lab.scenario["verdict"] |= {"criterion": "hidden_tests", "better": "higher", "claim": "these_tasks"}
    lab.agent("if [ -f AGENTS.md ]; then echo edit >> a.txt; fi")
    return lab


def task(name):
    hidden = {"files": {"check.sh": "check.sh"}}
    return {"id": name, "title": f"The {name}", "prompt": f"Catch the {name}", "hidden": hidden}


def sent(lab):
    """Return a copy of the archive without its report, on a machine that has nothing else."""
    alone = shutil.copytree(lab.archive, lab.root / "sent", ignore=shutil.ignore_patterns("synthesis*"))
    for folder in (lab.folder, lab.repo, lab.workdir):
        shutil.rmtree(folder)
    lab.save = lambda: None
    lab.folder = lab.root / "home"
    return alone


def test_a_colleague_renders_gates_exports_and_sees_the_status_of_the_archive_alone(suite):
    suite.validator("return {'fine': True}", ["fine"])
    suite("run")
    gate = suite("gate", "--cell", "rule")
    reports = {name: suite.read(name) for name in ("synthesis.md", "synthesis.html")}
    assert "“rule”: AGENTS.md added (+1 -0 lines: “Be careful”)." in reports["synthesis.md"]
    assert "> Catch the ant" in reports["synthesis.md"]
    alone = sent(suite)

    assert "“rule” is better than “base”" in suite("render", alone)
    assert {name: (alone / name).read_text() for name in reports} == reports
    assert suite("gate", alone, "--cell", "rule") == gate
    assert "complete, 12 of 12 runs valid" in suite("status", alone)
    for kind in ("csv", "junit", "atif", "swe-bench"):
        assert "Wrote" in suite("export", alone, "--format", kind)
    assert "“base”: different rules." in suite("render", alone, "--reference", "rule", "--html")
    assert len(list(alone.glob("pages/*.html"))) == 12
    assert "are for a scenario" in suite("render", alone, "--repetitions", "2", code=1)
    assert (suite.launches, suite.workdir.exists(), list(suite.folder.iterdir())) == (12, False, [])


def test_alone_an_archive_neither_passes_a_changed_cell_nor_counts_a_score_of_another_patch(suite):
    suite("run")
    suite.scenario["variants"]["rule"]["context"] = "A rule that was never measured"
    output = suite("render")
    assert "CHANGED" in output and "never measured" not in output
    alone = sent(suite)
    assert "CHANGED" in suite("gate", alone, "--cell", "rule", code=1)
    shutil.copy(*(next(alone.glob(f"runs/{cell}/*/validation/checks.json")) for cell in ("rule", "base")))
    assert "1 run waiting for a score" in suite("render", alone, code=1)


def test_the_kept_scenario_and_the_report_hold_no_secret_no_path_and_no_hidden_test(suite):
    secret = suite.env["MY_TOKEN"] = "tok-4f9a8b7c6d"
    text = f"Use {secret} in {suite.folder}/notes"
    suite.scenario["tasks"][0]["prompt"] = {"text": text}
    suite.scenario["variants"]["rule"]["context"] = {"text": text}
    suite.scenario["task"]["test_command"] = f"env KEY={secret} sh check.sh"
    suite.validator("return {'fine': True}", ["fine"])
    suite("run")
    for name in ("scenario.json", "synthesis.md", "synthesis.html", "synthesis.json"):
        kept = (suite.archive / name).read_text()
        assert "masked MY_TOKEN" in kept
        assert not [word for word in (secret, str(suite.root), "the hidden answer") if word in kept]
    # What was masked is no reason to doubt a score.
    assert "is better" in suite("gate", sent(suite), "--cell", "rule")


def test_a_damaged_kept_scenario_is_refused_alone_and_made_again_beside_its_scenario(lab):
    lab("run")
    kept = lab.read("scenario.json")
    (lab.archive / "scenario.json").write_text("{")
    assert "scenario.json is damaged" in lab("render", lab.archive, code=1)
    lab("render")
    assert lab.read("scenario.json") == kept


def test_a_task_that_is_added_leaves_the_verdict_standing_until_a_launch_owes_it(suite):
    suite("run")
    before = suite.read("synthesis.json")
    suite.scenario["tasks"] += [task("cat"), task("dog")]
    note = "not run, so in no figure: “The cat” and “The dog”."
    for command in (["render"], ["render"], ["render", suite.archive], ["gate", "--cell", "rule"]):
        assert note in suite(*command)
    after = suite.read("synthesis.json")
    assert (after["complete"], after["not_run"]) == (True, ["cat", "dog"])
    assert after["claims"] and all(after[key] == before[key] for key in ("claims", "means", "spend"))
    assert "incomplete, 12 of 24" in suite("status")

    # To launch only the task that one likes gives no verdict.
    assert "incomplete" in suite("run", "--only-task", "cat", code=1)
    assert "6 runs not run yet" in suite("render", code=1)
    assert "on these 4 tasks" in suite("run")
    assert suite.launches == 24


@pytest.mark.parametrize("through", ["run cheap.toml -o there", "doit scenario=cheap.toml out=there"])
def test_an_edited_prompt_names_its_task_and_the_command_that_pays_for_that_task_alone(suite, through):
    def save_as_cheap():
        suite.save()
        shutil.copy(suite.folder / "scenario.toml", suite.folder / "cheap.toml")

    save_as_cheap()
    suite(*through.split())
    suite.scenario["tasks"][1]["prompt"] = "Catch the bee gently"
    save_as_cheap()
    output = suite(*through.split(), code=1)
    assert "! CHANGED: cell 'base': prompt of task 'bee' no longer" in output
    command = output.partition("measure again: ")[2].splitlines()[0]
    assert command == "trysquare run cheap.toml -o there --overwrite base --overwrite rule --only-task bee"
    assert "“rule” is better" in suite(*shlex.split(command)[1:])
    assert suite.launches == 12 + 6


def test_the_command_for_a_changed_cell_keeps_what_was_already_asked_for(lab):
    lab.scenario["variants"]["other"] = {"context": "Be quick"}
    lab("run", "--timeout", "50")
    lab.scenario["variants"] |= {"rule": {"context": "Be bold"}, "other": {"context": "Be slow"}}
    output = lab("run", "--timeout", "50", "--overwrite", "rule", code=1)
    assert "again: trysquare run --timeout 50 --overwrite other --overwrite rule\n" in output
