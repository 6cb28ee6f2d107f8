import pytest
import tomli_w

from trysquare.errors import Refusal


@pytest.mark.slow
def test_each_task_runs_on_its_own_repository_and_an_added_one_costs_only_itself(suite):
    suite("run", "--only-task", "bee", code=1)
    assert suite.launches == 2
    suite.doit("measure:hint:ant:0")
    assert suite.launches == 3
    suite("run")
    assert suite.archive.name == "scenario_suite_scripted_m_n1"
    scores = {(row["cell"], row["task"]): row["metrics"]["hidden_tests"] for row in suite.rows()}
    assert scores == {(cell, task): cell == "hint" for cell in ("base", "hint") for task in ("ant", "bee")}
    for row in suite.rows():
        seen = (suite.run_folder(row) / "diff.patch").read_text()
        assert ("+other.txt" in seen, "+a.txt" in seen) == (row["task"] == "bee", row["task"] == "ant")

    suite.add_task("cat")
    [added] = [line for line in suite("run").splitlines() if "ADDED" in line]
    assert "cat" in added
    assert (suite.launches, len(suite.rows())) == (6, 6)


def test_runs_interleave_over_tasks_as_well_as_cells(suite):
    suite.scenario["protocol"]["repetitions"] = 2
    order = [(run.repetition, run.task, run.cell) for run in suite.load().runs()]
    assert order == [(r, task, cell) for r in (0, 1) for task in ("ant", "bee") for cell in ("base", "hint")]


def test_paths_in_a_tasks_file_are_relative_to_that_file(suite):
    entry = {"id": "far", "prompt": "ask.md", "hidden": {"files": {"tests/word.sh": "t.sh"}}}
    suite.write(
        {"more/tasks.toml": tomli_w.dumps({"tasks": [entry]}), "more/ask.md": "far", "more/t.sh": "x"}
    )
    suite.scenario["scenario"] = {"tasks": "more/tasks.toml"}
    experiment = suite.load()
    assert list(experiment.tasks) == ["ant", "bee", "far"]
    assert experiment.contents.text(experiment.cells["hint"].inputs["far"].prompt) == "write far"


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda scenario: scenario["tasks"][1].update(id="ant"), "declared twice"),
        (lambda scenario: scenario["task"].pop("etalon"), "'ant' lacks 'etalon'"),
        (lambda scenario: scenario["task"].pop("test_command"), "no command to run"),
        (lambda scenario: scenario["tasks"][1].pop("hidden"), "needs `hidden` in the task 'bee'"),
        (lambda scenario: scenario["variants"].update(one={"prompt": "Do it"}), "prompt_template"),
    ],
)
def test_a_suite_that_cannot_work_is_refused_at_load(suite, edit, said):
    edit(suite.scenario)
    with pytest.raises(Refusal, match=said):
        suite.load()
