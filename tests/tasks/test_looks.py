"""Planned looks through the real commands. The scripted agent's outcome depends on its cell alone."""

import os
import pty
import re
import signal
from collections import Counter
from contextlib import suppress

import pytest

from tests.support import wait_for
from trysquare.errors import Refusal

STOPS = [
    {"cell": "idle", "repetitions": 5, "why": "established"},
    {"cell": "twin", "repetitions": 6, "why": "futile"},
]
RUNS = {"base": 6, "idle": 5, "twin": 6}
AGENT = "case $1 in idle*) ;; *) echo edit >> a.txt;; esac"


@pytest.fixture
def looking(lab):
    """`idle` never delivers; `twin` always does, like the reference."""
    lab.scenario["protocol"] |= {"repetitions": 16, "looks": [2, 5, 6, 16]}
    lab.scenario["variants"] = {"base": {}, "idle": {"model": "idle"}, "twin": {"model": "twin"}}
    lab.scenario["agent"]["command"] += " {model}"
    lab.agent(AGENT)
    return lab


def runs(lab):
    return Counter(row["cell"] for row in lab.rows() if row["state"] == "valid")


def stops(lab):
    return sorted(lab.read("looks.json")["stops"], key=lambda stop: stop["cell"])


def test_cells_stop_at_their_looks_and_the_stops_are_frozen(looking):
    output = looking("run")
    assert "at most 48 runs" in output
    assert "stopped idle: it is shown to differ from the reference" in output
    assert (stops(looking), runs(looking), looking.launches) == (STOPS, RUNS, 17)
    assert "complete, 17 of 17 runs valid" in looking("status")
    assert "complete, 17 of 17 runs valid" in looking("status", looking.archive)
    assert "a planned look ended 'idle' at 5" in looking.doit("measure:idle:9")

    looking.scenario["protocol"]["looks"] = [5, 16]
    assert "looks was [2, 5, 6, 16] at the first run" in looking("run", code=1)
    assert looking.launches == 17


@pytest.mark.slow
@pytest.mark.parametrize("launch", [4, 15, 16])
def test_a_killed_and_resumed_launch_makes_the_stops_of_an_unbroken_one(looking, launch):
    held = looking.root / "held"
    hold = f"test $(wc -l < {looking.root}/launches) -ge {launch} && mkdir {held} 2>/dev/null && sleep 60"
    looking.agent(f"{hold}\n{AGENT}")
    process = looking.start("run")
    wait_for(held.exists)
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    paid = {path: path.read_bytes() for path in looking.archive.rglob("run.json")}
    looking("run")
    assert (stops(looking), runs(looking)) == (STOPS, RUNS)
    assert {path: path.read_bytes() for path in paid} == paid


@pytest.mark.slow
def test_a_look_waits_for_a_run_that_gave_no_result(looking):
    looking.scenario["protocol"]["attempts"] = 1
    fail = (
        f"""test $1 = idle && mkdir {looking.root}/failed 2>/dev/null && echo '{{"error": "400"}}' && exit"""
    )
    looking.agent(f"{fail}\n{AGENT}")
    assert "'idle' waits for the look at 2" in looking("run", code=1)
    assert runs(looking) == RUNS | {"idle": 1}
    looking("run")
    assert (stops(looking), runs(looking), looking.launches) == (STOPS, RUNS, 18)


@pytest.mark.slow
def test_no_run_passes_a_look_that_has_not_been_taken(looking):
    assert "'idle' waits for the look at 2" in looking.doit("measure:idle:3", code=1)
    assert looking.launches == 0
    assert "'idle' waits for the look at 2" in looking("run", "--only", "idle", code=1)
    assert runs(looking) == {"idle": 2}
    looking("run", "--only", "idle", "--only", "base", code=1)
    assert runs(looking) == {"idle": 5, "base": 5}
    looking.doit("run")
    assert (stops(looking), runs(looking), looking.launches) == (STOPS, RUNS, 17)


@pytest.mark.slow
def test_an_added_cell_has_its_own_looks_and_takes_the_reference_further(looking):
    twin = looking.scenario["variants"].pop("twin")
    looking("run")
    assert runs(looking) == {"base": 5, "idle": 5}
    looking.scenario["variants"]["twin"] = twin
    assert "stopped    idle: it is shown to differ" in looking("run")
    assert (stops(looking), runs(looking), looking.launches) == (STOPS, RUNS, 17)


@pytest.mark.slow
def test_overwriting_a_cell_forgets_its_looks_and_overwriting_the_reference_forgets_all(looking):
    looking("run")
    looking.scenario["variants"]["twin"]["model"] = "idle-too"
    looking("run", "--overwrite", "twin")
    assert [(stop["repetitions"], stop["why"]) for stop in stops(looking)] == [(5, "established")] * 2
    looking.scenario["agent"]["model"] = "m"
    looking.scenario["variants"]["base"] = {"context": "Be careful"}
    before = looking.launches
    looking("run", "--overwrite", "base")
    assert (runs(looking), looking.launches - before) == (dict.fromkeys(RUNS, 5), 5)
    looking.scenario["protocol"]["looks"] = [6, 16]
    looking("run", "--overwrite")
    assert runs(looking) == dict.fromkeys(RUNS, 6)


@pytest.mark.slow
def test_a_stop_outlives_an_edit_of_the_validator_and_the_report_says_that_it_lapsed(looking):
    looking.validator("return {'good': bool(run.touched)}", ["good"])
    looking.scenario["verdict"]["criterion"] = "good"
    assert "no longer holds" not in looking("run")
    looking.validator("return {'good': True}", ["good"])
    assert "no longer holds" in looking("run")
    assert [stop["holds"] for stop in looking.read("synthesis.json")["stops"]] == [False, True]
    assert (stops(looking), looking.launches) == (STOPS, 17)


@pytest.mark.slow
def test_another_reference_may_be_reported_on_but_not_run(looking):
    looking("run")
    looking.scenario["verdict"]["reference"] = "idle"
    assert "reference was 'base'" in looking("run", code=1)
    looking("render")
    report = looking.read("synthesis.json")
    assert {gap["repetitions"] for gap in report["gaps"]} == {5}
    assert all(stop["holds"] for stop in report["stops"])


@pytest.mark.slow
def test_a_budget_pauses_the_looks_and_changes_no_stop(looking):
    looking("run", "--max-tokens", 110 * 16, code=1)
    assert runs(looking) == dict.fromkeys(RUNS, 5)
    looking("run", "--max-tokens", 110 * 2)
    assert (stops(looking), runs(looking)) == (STOPS, RUNS)


@pytest.mark.slow
def test_the_live_view_leaves_out_the_runs_that_a_stop_spared(looking):
    ours, theirs = pty.openpty()
    looking.env |= {"TERM": "xterm", "COLUMNS": "100"}
    process = looking.start("run", stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while more := os.read(ours, 65536):
            shown += more
    os.close(ours)
    assert process.wait() == 0
    totals = [int(total) for total in re.findall(rb"measuring \d+/(\d+)", shown)]
    assert (totals[0], totals[-1]) == (48, sum(RUNS.values()))


@pytest.mark.parametrize(
    ("table", "keys", "refusal"),
    [
        ("protocol", {"looks": [5, 10]}, "end at the number of repetitions, 16"),
        ("protocol", {"looks": [6, 5, 16]}, "must rise"),
        ("verdict", {"margin": 0.1}, "which way the margin runs"),
    ],
)
def test_looks_that_could_not_be_kept_are_refused_at_load(looking, table, keys, refusal):
    looking.scenario[table] |= keys
    with pytest.raises(Refusal, match=refusal):
        looking.load()
