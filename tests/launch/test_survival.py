"""Paid work is never lost or repeated, whatever happens to the harness."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.support import USAGE, need_sandbox, wait_for, write
from trysquare.spec.model import digest


def results(lab):
    return {path: path.read_bytes() for path in lab.folder.glob("out/*/runs/*/*/run.json")}


@pytest.mark.slow
def test_fifty_kills_at_random_moments_lose_no_finished_run_and_repeat_none(lab):
    """Finished means that the agent got to its end, whether or not the harness lived to record it."""
    lab.scenario["protocol"] |= {"repetitions": 150, "concurrency": 3}
    work = (
        "nonce=$$-$(date +%N); echo $nonce > nonce; sleep 0.0$(($$ % 9)); test $(($$ % 23)) != 0 || sleep 0.5"
    )
    lab.agent(work, f"{USAGE}; echo $nonce >> {lab.root}/finished")
    rng, kept = random.Random(7), {}
    for _ in range(50):
        before = lab.launches
        launch = lab.start("run", stdout=subprocess.DEVNULL, start_new_session=True)
        if rng.random() < 0.8:
            wait_for(lambda: lab.launches > before or launch.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.12))
        assert launch.poll() is None
        os.killpg(launch.pid, signal.SIGKILL)
        launch.wait()
        now = results(lab)
        assert kept.items() <= now.items()
        kept = now
    lab("run")
    assert kept.items() <= results(lab).items()
    assert [row["state"] for row in lab.rows()] == ["valid"] * 300
    archived = [(path.parent / "diff.patch").read_text().split("+")[-1].strip() for path in results(lab)]
    finished = set((lab.root / "finished").read_text().split())
    assert len(set(archived)) == 300
    assert finished <= set(archived)
    assert sum(row["attempts"] for row in lab.rows()) >= lab.launches > 300


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_finished_runs_and_the_resume_launches_only_the_rest(lab, number):
    lab.scenario["protocol"] |= {"repetitions": 2, "concurrency": 1}
    spent = """echo '{"usage": {"input": 5, "output": 1}}'"""
    lab.agent(
        f"if test $(wc -l < {lab.root}/launches) = 3; then {spent}; touch {lab.root}/stuck; sleep 60; fi"
    )
    launch = lab.start(
        "run", module="doit" if number == signal.SIGTERM else "trysquare", start_new_session=True
    )
    wait_for((lab.root / "stuck").exists)
    os.killpg(launch.pid, number)
    output = launch.communicate()[0]
    assert (launch.returncode, "Traceback" in output) == (128 + number, False)
    assert sorted(row["state"] for row in lab.rows()) == ["missing", "valid", "valid"]
    lab("run")
    assert (lab.launches, sorted(row["attempts"] for row in lab.rows())) == (5, [1, 1, 1, 2])
    [cut] = lab.archive.glob("runs/*/*/attempts/1/attempt.json")
    assert (json.loads(cut.read_text())["ending"], json.loads(cut.read_text())["usage"]["input"]) == (
        "interrupted",
        5,
    )


def test_a_second_launch_is_refused_and_status_shows_the_first(lab):
    lab.agent(f"pwd >> {lab.root}/trees; until test -f {lab.root}/go; do sleep 0.05; done")
    first, elsewhere = lab.start("run"), None
    try:
        wait_for(lambda: lab.launches == 2)
        assert "in use by another trysquare" in lab("run", code=1)
        assert "in use by another trysquare" in lab.doit("render", code=1)
        for where in (lab.archive, "scenario.toml"):
            assert "running, 0 of 2 runs valid" in lab("status", where)
        elsewhere = lab.start("run", "-o", "other")
        wait_for(lambda: lab.launches == 4)
    finally:
        (lab.root / "go").touch()
    assert [(launch.communicate(), launch.returncode)[1] for launch in (first, elsewhere)] == [0, 0]
    assert len(set((lab.root / "trees").read_text().split())) == 4
    assert "complete, 2 of 2 runs valid" in lab("status", lab.archive)


@pytest.mark.slow
def test_a_closed_pipe_stops_the_launch_and_keeps_what_was_paid(lab):
    lab.scenario["protocol"] |= {"repetitions": 10, "concurrency": 2}
    lab.agent("sleep 0.2")
    launch = lab.start("run", stderr=subprocess.PIPE)
    launch.stdout.readline()
    launch.stdout.close()
    assert "output was closed" in launch.stderr.read()
    assert launch.wait() == 1
    assert len(results(lab)) == lab.launches < 20
    lab("run")
    assert lab.launches == 20


def test_a_run_that_found_the_disk_full_is_recorded_later_and_not_paid_again(lab):
    need_sandbox()  # Only to mount a small disk, as any user may.
    lab.scenario["protocol"] |= {"repetitions": 4, "concurrency": 1}
    lab.agent("head -c 150000 /dev/urandom > big")
    lab.save()
    (lab.folder / "out").mkdir()
    run = f"{sys.executable} -m trysquare run"
    script = (
        f"head -c 3300000 /dev/zero > out/ballast; {run}; echo first $?; rm out/ballast; {run}; "
        "echo second $?"
    )
    small = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", lab.folder / "out"]
    done = subprocess.run(
        [*small, "sh", "-c", script], cwd=lab.folder, env=os.environ | lab.env, capture_output=True, text=True
    )
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    assert "first 1" in done.stdout
    assert done.stdout.endswith("second 0\n")
    assert lab.launches == 8


def test_an_agent_edited_during_a_launch_does_not_mix_into_it(lab):
    lab.scenario["protocol"] |= {"repetitions": 2, "concurrency": 1}
    lab.agent(
        f"echo first > which; sed 's/first/second/' $0 > {lab.root}/new; "
        f"chmod +x {lab.root}/new; mv {lab.root}/new {lab.folder}/agent.sh"
    )
    lab("run")
    assert all("+first" in (path.parent / "diff.patch").read_text() for path in results(lab))
    assert len(results(lab)) == 4


@pytest.mark.slow
def test_an_interrupted_overwrite_is_not_started_over_by_typing_it_again(lab):
    lab.scenario["protocol"]["concurrency"] = 1
    lab.agent(f"if test $(wc -l < {lab.root}/launches) = 4; then sleep 60; fi")
    lab("run")
    launch = lab.start("run", "--overwrite")
    wait_for(lambda: lab.launches == 4)
    launch.terminate()
    launch.communicate()
    assert "leave --overwrite out" in lab("run", "--overwrite", code=1)
    lab("run")
    assert lab.launches == 5
    lab("run", "--overwrite")
    assert lab.launches == 7


def test_an_agent_that_has_given_its_last_word_when_the_launch_is_killed_is_recorded(lab):
    lab.one_cell()
    lab.agent("echo edit >> a.txt", f"{USAGE}; touch {lab.root}/said; sleep 60")
    launch = lab.start("run")
    wait_for((lab.root / "said").exists)
    launch.kill()
    launch.communicate()
    lab("run")
    assert (lab.launches, lab.row()["ending"], lab.row()["metrics"]["delivered"]) == (1, "finished", True)


def killed_unseen(lab, program):
    """Let the `program`, once it has started, end while the launch is frozen, and then kill the launch."""
    script = (lab.folder / program).read_text().splitlines()
    hold = f"touch {lab.root}/started; until test -e {lab.root}/go; do sleep 0.02; done"
    lab.write({program: "\n".join([script[0], hold, *script[1:], f"touch {lab.root}/ended"])})
    launch = lab.start("run")
    wait_for((lab.root / "started").exists)
    launch.send_signal(signal.SIGSTOP)
    (lab.root / "go").touch()
    wait_for((lab.root / "ended").exists)
    launch.kill()
    launch.communicate()


def test_a_recovered_run_is_recorded_as_it_ran_whatever_the_config_says_by_then(lab):
    lab.one_cell()
    lab.scenario["task"]["setup"] = "sh -c 'date +%N > built'"
    killed_unseen(lab, "agent.sh")
    lab.config["isolation"]["backend"] = "bwrap"
    lab.config["defaults"]["timeout"] = 77
    lab("run")
    conditions = json.loads((lab.run_folder(lab.row()) / "configuration.json").read_text())["conditions"]
    assert (conditions["isolation"], conditions["timeout"]) == ("none", 900)
    assert (lab.launches, lab.row()["metrics"]["touched"]) == (1, ["a.txt"])


def test_an_attempt_that_the_first_release_left_in_the_workdir_is_not_thrown_away(lab):
    lab.one_cell()
    lab("run")
    folder = lab.run_folder(lab.row())
    run = json.loads((folder / "run.json").read_text())["run"]
    (folder / "run.json").unlink()
    write(folder, {"attempts/1/attempt.json": json.dumps({"run": run, "number": 1, "scratch": "key"})})
    [scratch] = lab.workdir.glob("matrices/*")
    write(left := scratch / "attempts" / digest("key")[:16], {"logs/stdout": "paid for"})

    assert str(left) in lab("run", code=1)
    assert (lab.launches, (left / "logs/stdout").read_text()) == (1, "paid for")
    shutil.rmtree(left)
    lab("run")
    assert lab.launches == 2


def test_a_judges_answer_that_the_launch_did_not_live_to_record_is_not_paid_again(lab):
    lab.one_cell()
    answer = """echo '{"usage": {"input": 9}, "metrics": {"neat": true}}'"""
    lab.write({"judge.sh": f"#!/bin/sh\necho >> {lab.root}/asked; {answer}\n"})
    lab.scenario["validation"].append(
        {"mode": "judge", "command": "./judge.sh", "rubric": "Neat?", "metrics": ["neat"]}
    )
    killed_unseen(lab, "judge.sh")
    lab("render")
    assert (lab.row()["metrics"]["neat"], (lab.root / "asked").read_text()) == (True, "\n")


@pytest.mark.parametrize("supervisor_too", [True, False])
@pytest.mark.slow
def test_time_spent_frozen_is_no_timeout(lab, supervisor_too):
    lab.one_cell()
    lab.scenario["protocol"]["timeout"] = 2
    note = f"echo $$ $PPID > {lab.root}/draft; mv {lab.root}/draft {lab.root}/pids"
    lab.agent(f"{note}; until test -e {lab.root}/go; do sleep 0.05; done; echo edit >> a.txt")
    launch = lab.start("run")
    wait_for((lab.root / "pids").exists)
    frozen = [launch.pid, *map(int, (lab.root / "pids").read_text().split()[: 1 + supervisor_too])]
    for number, seconds in ((signal.SIGSTOP, 2.5), (signal.SIGCONT, 0.1)):
        for pid in frozen:
            os.kill(pid, number)
        time.sleep(seconds)
    (lab.root / "go").touch()
    launch.communicate()
    assert (lab.row()["ending"], lab.row()["metrics"]["delivered"]) == ("finished", True)


def test_a_launch_that_dies_after_changing_a_record_leaves_no_old_report(lab):
    lab.validator("return {'n': 1}", ["n"])
    lab("run")
    wait = "import os, time\nif (run.repo / 'AGENTS.md').exists():\n    time.sleep(60)\n"
    lab.validator(f"{wait}return {{'n': 2}}", ["n"])
    launch = lab.start("render")
    wait_for(lambda: '"n": 2' in (lab.run_folder(lab.row()) / "validation/script.json").read_text())
    launch.kill()
    launch.communicate()
    assert not list(lab.archive.glob("synthesis*"))
