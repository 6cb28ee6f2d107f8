"""The graph, through both `doit` and `trysquare`."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import commit, git, write


def tree(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_nothing_that_doit_offers_launches_or_deletes_a_finished_run(lab):
    lab.doit("run")
    before = tree(lab.archive / "runs")
    for command in (
        ["run"],
        ["run", "-a"],
        ["forget", "--all"],
        ["clean", "-a"],
        ["render"],
        ["measure:*"],
        [],
    ):
        lab.doit(*command)
    shutil.rmtree(lab.workdir)
    assert "0 runs to perform" in lab("run")
    assert (lab.launches, tree(lab.archive / "runs")) == (2, before)
    assert not list(lab.folder.glob(".doit*"))


def test_an_archive_that_was_committed_and_cloned_resumes(lab):
    lab.agent(r"printf 'dos\r\nunix\n' > mixed.txt")
    lab("run", "--only", "base", code=1)
    commit(lab.folder, {".gitignore": "*.log\n*.patch\n"})
    git(lab.root, "-c", "core.autocrlf=true", "clone", "-q", "experiment", "clone")
    assert (
        tree(lab.root / "clone/out").items()
        >= {k: v for k, v in tree(lab.folder / "out").items() if k.name != ".lock"}.items()
    )
    lab("run", "-o", lab.root / "clone/out")
    assert lab.launches == 2


def test_an_added_cell_launches_only_its_own_runs_and_a_removed_one_stays(lab):
    lab.validator("return {'n': 1}", ["n"])
    lab("run")
    lab.scenario["variants"] = {"base": {}, "new": {"thinking": "high"}}
    lab.validator("return {'n': len(run.prompt)}", ["n"])
    status = lab.doit("list", "--all", "--status")
    assert "U measure:base:0" in status
    assert "R measure:new:0" in status
    output = lab.doit("run")
    assert "! ADDED: cell 'new': 1 run to perform, 2 left untouched" in output
    assert "! STALE: cell 'rule'" in output
    assert [(row["cell"], row["metrics"]["n"]) for row in lab.rows()] == [
        ("base", 11),
        ("new", 11),
        ("rule", 11),
    ]
    assert lab.launches == 3


def test_render_rescores_after_an_edit_beside_the_validator_and_launches_nothing(lab):
    lab.validator("import helper\nreturn {'n': helper.N}", ["n"])
    lab.write({"helper.py": "N = 1"})
    lab("run", "--only", "base", code=1)
    lab.write({"helper.py": "N = 2"})
    lab.doit("render", code=1)
    assert ([row["metrics"]["n"] for row in lab.rows()], lab.launches) == ([2], 1)
    assert lab.read("state.json")["complete"] is False


def test_a_step_or_a_target_by_name_runs_only_that_part(lab):
    lab.scenario["protocol"]["repetitions"] = 3
    lab.doit("measure:rule:*")
    assert [row["cell"] for row in lab.rows()] == ["rule"] * 3
    [run_id] = [
        k
        for k, run in lab.read("state.json")["runs"].items()
        if (run["cell"], run["repetition"]) == ("base", 2)
    ]
    lab.doit(f"out/{lab.archive.name}/runs/base/{run_id}/run.json")
    assert [row["repetition"] for row in lab.rows("base")] == [2]
    assert lab.launches == 4


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "-o", "out2"],
        ["measure:t=high"],
        ["senario=x"],
        ["-s", "matrix"],
        ["-P", "process"],
        ["measure:nope:*"],
        ["render", "render", "matrix"],
        ["--reporter=zero"],
        ["out="],
        ["ignore", "measure:rule:0"],
        ["render"],
    ],
    ids=" ".join,
)
def test_a_doit_command_line_that_would_mislead_is_refused(lab, arguments):
    assert lab.doit(*arguments, code=1)
    assert lab.launches == 0
    assert sorted(path.name for path in lab.folder.glob("out*")) == []


def test_doit_takes_the_scenario_and_the_folder_as_variables(lab):
    lab.save()
    shutil.copy(lab.folder / "scenario.toml", lab.folder / "other.toml")
    lab("doit", "scenario=other.toml", "out=elsewhere")
    assert (lab.folder / "elsewhere/other_v1_scripted_m_n1/synthesis.html").exists()


def test_runs_start_interleaved_and_each_is_its_own(lab):
    lab.scenario["variants"] |= {name: {"model": name} for name in "xyz"}
    lab.scenario["protocol"] |= {"repetitions": 5, "concurrency": 1}
    lab.agent("date +%s%N > started")
    lab.validator("return {'started': (run.repo / 'started').read_text()}", ["started"])
    lab("run")
    rows = sorted(lab.rows(), key=lambda row: row["metrics"]["started"])
    assert [row["repetition"] for row in rows] == sorted(list(range(5)) * 5)
    assert len({row["metrics"]["started"] for row in rows}) == 25


def test_concurrency_counts_agents_and_not_scoring(lab):
    lab.scenario["protocol"] |= {"repetitions": 2, "concurrency": 2}
    wait = f"until test $(wc -l < {lab.root}/launches) -ge %s; do sleep 0.02; done"
    lab.agent(f"echo + >> {lab.root}/load; {wait % 2}; sleep 0.1; echo - >> {lab.root}/load")
    # No scoring can end before the last agent has started.
    lab.scenario["task"]["test_command"] = f"timeout 30 sh -c '{wait % 4}'"
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab("run")
    events = (lab.root / "load").read_text().split()
    assert max(events[:n].count("+") - events[:n].count("-") for n in range(9)) == 2
    assert all(row["metrics"]["tests"] for row in lab.rows())


def test_a_changed_input_is_refused_by_name_until_it_is_overwritten(lab):
    lab.write({"rule.md": "First"})
    lab.scenario["variants"]["rule"] = {"context": "rule.md"}
    lab("run")
    (lab.folder / "rule.md").rename(lab.folder / "moved.md")
    lab.scenario["variants"]["rule"] = {"context": "moved.md"}
    assert "CHANGED" not in lab("run", "--dry-run")
    lab.write({"moved.md": "Second"})
    old = tree(lab.archive / "runs/rule")
    for output in (lab("run", code=1), lab.doit("run", code=1), lab("run", "--dry-run", code=1)):
        assert all(
            words in output for words in ("! CHANGED: cell 'rule': context", "rename", "--overwrite rule")
        )
    assert "! OVERWRITE: 1 run of 'rule'" in lab("run", "--overwrite", "rule")
    assert (lab.launches, tree(lab.archive / "superseded/1/rule")) == (3, old)
    assert "superseded" in lab.read("synthesis.md")
    lab("run", "--overwrite")
    assert (lab.launches, len(list(lab.archive.glob("superseded/*/*/*/run.json")))) == (5, 3)


def test_extend_copies_the_runs_that_still_fit(lab):
    lab("run")
    small = tree(lab.archive)
    lab.scenario["variants"]["rule"]["context"] = "Another rule"
    assert "! AVAILABLE: scenario_v1_scripted_m_n1 has 1 run" in lab("run", "--repetitions", "2", "--dry-run")
    output = lab("run", "--repetitions", "2", "--extend")
    assert "! CARRIED: 1 run" in output
    assert "! OVERRIDE: repetitions = 2" in output
    assert (lab.launches, tree(lab.archive)) == (5, small)
    lab.scenario["protocol"]["repetitions"] = 2
    assert [row["state"] for row in lab.rows()] == ["valid"] * 4
    assert lab.read("state.json")["overrides"] == {"repetitions": 2}


def test_a_dry_run_estimates_from_the_archive_and_writes_nothing(lab):
    lab.scenario["protocol"] |= {"repetitions": 3, "concurrency": 2, "timeout": 10, "attempts": 2}
    output = lab("run", "--dry-run")
    assert all(
        words in output for words in ("6 runs to perform", "at most 60 s", "no archived run", "no sandbox")
    )
    assert [line.split()[-1] for line in output.splitlines() if "#" in line] == [
        "#0",
        "#0",
        "#1",
        "#1",
        "#2",
        "#2",
    ]
    assert not lab.workdir.exists()
    assert not (lab.folder / "out").exists()
    lab("run", "--only", "base", code=1)
    assert "about 330 tokens" in lab("run", "--dry-run")
    lab.agent("", """echo '{"usage": {"input": 1, "output": 1, "cost": 0.25}}'""")
    lab("run", "--only", "base", "--overwrite", code=1)
    assert "about $0.75" in lab("run", "--dry-run")


def test_no_cell_name_leaves_runs_or_shares_a_folder(lab):
    names = [
        "base",
        "Base",
        "..",
        "../../up",
        "a|b",
        "<script>",
        "t=high",
        "*",
        "a / b",
        "a_b",
        "x" * 200,
        "é",
        "e\u0301",
        "0" * 16,
    ]
    lab.scenario["variants"] = {name: {"model": f"m{n}"} for n, name in enumerate(names)}
    lab.doit("run")
    folders = {lab.run_folder(row).parent for row in lab.rows()}
    assert {folder.parent for folder in folders} == {lab.archive / "runs"}
    assert len({folder.name.casefold() for folder in folders}) == len(names)
    assert "<script>" not in lab.read("synthesis.html")
    lab.scenario["variants"] = dict(reversed(lab.scenario["variants"].items()))
    lab("run")
    assert lab.launches == len(names)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: json.dumps(json.loads(text) | {"format": 99, "run": 1}), "Upgrade trysquare"),
        (lambda text: "", "is damaged"),
    ],
)
@pytest.mark.parametrize("name", ["run.json", "validation/checks.json"])
def test_a_record_that_cannot_be_read_is_refused_and_never_paid_again(lab, name, edit, words):
    lab("run")
    record = lab.run_folder(lab.row()) / name
    record.write_text(edit(record.read_text()))
    assert words in lab("run", code=1)
    assert words in lab.doit("render", code=1)
    assert lab.launches == 2


def test_published_measures_render_as_they_are_and_run_leaves_them_alone(lab):
    rows = [
        {"cell": cell, "usage": {"input": 5, "output": 1}, "metrics": {"delivered": True}}
        for cell in ("rule", "base")
    ]
    lab.write({"out/scenario_v1_scripted_m_n1/measures.json": json.dumps(rows)})
    assert "without their runs" in lab("run", code=1)
    shutil.rmtree(lab.repo)
    lab.config["repos"] = {}
    lab.scenario["validation"].append({"mode": "script", "command": "absent.py", "metrics": ["other"]})
    lab("render", "--reference", "rule")
    assert lab.read("measures.json") == rows
    assert {gap["cell"] for gap in lab.read("synthesis_ref-rule.json")["gaps"]} == {"base"}


def test_replay_rebuilds_a_runs_tree(lab):
    lab("run")
    [line] = lab("replay", lab.run_folder(lab.row("rule"))).splitlines()
    rebuilt = lab.root / line.split()[-1]
    assert ((rebuilt / "a.txt").read_text(), (rebuilt / "AGENTS.md").read_text()) == (
        "one\nedit\n",
        "Be careful",
    )
    assert len(lab("replay", lab.archive).splitlines()) == 2


def test_the_spend_is_estimated_cell_by_cell_from_a_pilot_that_other_commands_point_to(lab):
    lab.agent("test -f AGENTS.md && cost=3 || cost=1", """echo '{"usage": {"input": 1, "cost": '$cost'}}'""")
    lab("run")
    lab.scenario["protocol"]["repetitions"] = 5
    assert "about $15.00" in lab("run", "--only", "rule", "--dry-run")
    assert "--repetitions 1" in lab("status", code=1)


def counting_validators(lab):
    """Two scripts that each add a line to a file of their name."""
    for name in ("one", "two"):
        answer = f"""echo '{{"metrics": {{"{name}": 1}}}}'"""
        lab.write({f"{name}.sh": f"#!/bin/sh\necho >> {lab.root}/{name}; {answer}\n"})
        lab.scenario["validation"].append({"mode": "script", "command": f"./{name}.sh", "metrics": [name]})
    return lambda: [len((lab.root / name).read_text()) for name in ("one", "two")]


def test_doit_alone_decides_which_validators_run_again(lab):
    scorings = counting_validators(lab)
    lab.doit("run")
    lab.doit("render")
    assert "U score:base:0" in lab.doit("list", "--all", "--status")
    assert scorings() == [2, 2]
    lab.write({"two.sh": (lab.folder / "two.sh").read_text() + "# edited\n"})
    assert "R score:base:0" in lab.doit("list", "--all", "--status")
    lab.doit("score:base:0")
    assert scorings() == [2, 3]
    lab.doit("-a", "render")
    assert (scorings(), lab.launches) == ([4, 5], 2)


def test_a_failed_step_is_a_failure_for_doit_and_stops_the_steps_that_need_it(lab):
    lab.agent("test -f AGENTS.md && exit 1")
    lab.save()
    later = "def task_after():\n    for cell in ('base', 'rule'):\n        yield {'name': cell, "
    later += "'actions': [f'touch after-{cell}'], 'task_dep': [f'score:{cell}:0']}\n"
    (lab.folder / "mine.py").write_text(f"from trysquare.tasks import *\n{later}")
    lab.doit("-f", "mine.py", "after", code=1)
    assert [path.name for path in lab.folder.glob("after-*")] == ["after-base"]


def test_a_setup_that_fails_once_is_run_again_in_the_next_pass(lab):
    lab.scenario["task"]["setup"] = f"sh -c '! mkdir {lab.root}/failed'"
    lab("run", "--until-complete")
    assert (lab.launches, [row["attempts"] for row in lab.rows()]) == (2, [2, 2])


def test_status_says_when_a_cell_has_changed(lab):
    lab("run")
    lab.scenario["variants"]["rule"]["context"] = "Another rule"
    status = lab("status")
    assert ("CHANGED: cell 'rule': context" in status, "complete" in status) == (True, False)


@pytest.mark.parametrize("state", [{"runs": {"a1": "valid"}, "complete": True}, None])
def test_a_folder_of_the_earlier_trysquare_is_rendered_and_never_written_over(lab, state):
    rows = [{"cell": cell, "metrics": {"delivered": True}} for cell in ("rule", "base")]
    files = {"measures.json": json.dumps(rows), "runs/base/a1/diff.patch": "+x", "synthesis.md": "Theirs"}
    folder = lab.folder / "out/scenario_v1_scripted_m_n1"
    write(folder, files | ({"state.json": json.dumps(state)} if state else {}))
    before = tree(folder)
    assert "without their runs" in lab("run", code=1)
    assert tree(folder) == before
    lab("render")
    lab("status")
    before[Path("earlier-synthesis.md")] = before.pop(Path("synthesis.md"))
    assert tree(folder).items() >= before.items()
    assert (lab.read("synthesis.json")["complete"], lab.launches) == (True, 0)
