"""Planned looks on a suite, through the real commands. Only the task `hard` tells the cells apart."""

import os
import shutil
import signal
from collections import Counter

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slow

AGENT = 'case "$1 $(cat)" in "m hard"|*never) ;; *) echo edit >> a.txt;; esac'
RUNS = {
    (cell, task): runs for cell in ("base", "new") for task, runs in (("easy", 4), ("never", 4), ("hard", 6))
}


@pytest.fixture
def looking(lab):
    lab.scenario["protocol"] |= {"repetitions": 12, "looks": [2, 3, 6, 12]}
    lab.scenario["variants"] = {"base": {}, "new": {"model": "new"}}
    lab.scenario["tasks"] = [{"id": name, "prompt": name} for name in ("easy", "never", "hard")]
    lab.scenario["verdict"] |= {"claim": "these_tasks", "better": "higher"}
    lab.scenario["agent"]["command"] += " {model}"
    lab.agent(AGENT)
    return lab


def runs(lab):
    return Counter((row["cell"], row["task"]) for row in lab.rows() if row["state"] == "valid")


def test_a_suite_stops_early_and_rests_the_tasks_on_which_all_runs_agree(looking):
    output = looking("run")
    assert "stopped new: it is shown to differ from the reference" in output
    assert "after 4 to 6 repetitions" in output
    assert "No run passed 1 task: “never”" in output
    assert (runs(looking), looking.launches) == (RUNS, 28)
    [gap] = [gap for gap in looking.read("synthesis.json")["means"] if gap["measure"] == "delivered"]
    assert gap["gap"] == pytest.approx(1 / 3)
    assert "skips this repetition" in looking.doit("measure:new:easy:2")
    assert "0 runs to perform" in looking("run")

    published = looking.root / "published" / looking.archive.name
    published.mkdir(parents=True)
    shutil.copy(looking.archive / "measures.json", published)
    assert "is better than" in looking("gate", "-o", published.parent, "--cell", "new")
    looking.scenario["verdict"]["claim"] = "similar_tasks"
    assert "claim was 'these_tasks' at the first run" in looking("run", code=1)
    assert looking.launches == 28


@pytest.mark.parametrize("launch", [13, 21])
def test_a_killed_and_resumed_suite_makes_the_runs_of_an_unbroken_one(looking, launch):
    held = looking.root / "held"
    hold = f"test $(wc -l < {looking.root}/launches) -ge {launch} && mkdir {held} 2>/dev/null && sleep 60"
    looking.agent(f"{hold}\n{AGENT}")
    process = looking.start("run")
    wait_for(held.exists)
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    paid = {path: path.read_bytes() for path in looking.archive.rglob("run.json")}
    looking("run")
    assert runs(looking) == RUNS
    assert {path: path.read_bytes() for path in paid} == paid


def test_an_added_cell_wakes_the_references_tasks_and_changes_no_other_cells_gap(looking):
    looking.scenario["protocol"]["looks"] = [2, 6, 12]
    looking("run")
    looking.scenario["variants"]["idle"] = {"prompt_template": "{prompt}-never"}
    looking("run")
    assert [runs(looking)[cell, "easy"] for cell in ("base", "new", "idle")] == [6, 4, 6]
    report = looking.read("synthesis.json")
    assert [stop["holds"] for stop in report["stops"]] == [True, True]


@pytest.mark.parametrize(
    ("model", "margin", "why", "code"), [("new", 0.4, "within_margin", 0), ("m", 0.1, "futile", 3)]
)
def test_looks_stop_a_cell_once_its_margin_is_settled(looking, model, margin, why, code):
    looking.scenario["variants"] = {"base": {"model": "other"}, "new": {"model": model}}
    looking.scenario["verdict"]["margin"] = margin
    looking("run")
    [stop] = looking.read("synthesis.json")["stops"]
    assert (stop["why"], stop["holds"]) == (why, True)
    looking("gate", "--cell", "new", code=code)
    assert "has a price" in looking("gate", "--cell", "new", "--max-cost-ratio", 0.7, code=3)
