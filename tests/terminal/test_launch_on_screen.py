"""What a real launch shows, in a log and in a real terminal."""

import json
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import need, wait_for

pytestmark = pytest.mark.slow


def lines(output):
    """The mark, the cell and the word on passing of each run's line."""
    found = (line.split() for line in output.splitlines() if " #0 " in line and "validator" not in line)
    return sorted((words[1], words[0], words[3]) for words in found)


@pytest.fixture
def judged(lab):
    """The cell `rule` passes the hidden tests, and `base` edits a file but fails them."""
    lab.write({"hidden.sh": "grep -q fixed a.txt\n"})
    lab.scenario["task"] |= {"test_command": "sh check.sh", "hidden": {"files": {"check.sh": "hidden.sh"}}}
    lab.scenario["validation"][0]["metrics"] += ["hidden_tests", "lines_changed"]
    lab.agent("if test -e AGENTS.md; then echo fixed; else echo wrong; fi >> a.txt")
    return lab


@pytest.mark.parametrize("criterion", ["hidden_tests", "delivered", "lines_changed"])
def test_the_line_of_a_run_that_fails_its_hidden_tests_says_so(judged, criterion):
    judged.scenario["verdict"]["criterion"] = criterion
    output = judged("run")
    assert lines(output) == [("base", "no", "failed"), ("rule", "ok", "passed")]
    assert "hidden_tests is false" in output and "\x1b" not in output


def test_a_criterion_that_is_better_when_false_fails_when_true(lab):
    lab.scenario["verdict"]["better"] = "lower"
    assert lines(lab.doit()) == [("base", "no", "failed"), ("rule", "no", "failed")]


def test_a_run_that_is_not_scored_neither_passes_nor_fails_and_a_resume_counts_the_archive(judged):
    output = judged.doit("measure:base:0")
    assert ("--  base #0" in output, "not scored" in output, "passed" in output) == (True, True, False)
    judged("render", code=1)
    assert lines(judged("run")) == [("rule", "ok", "passed")]
    plan = json.loads(judged.read("events.jsonl").splitlines()[0])
    base = {"runs": 1, "measured": 1, "passed": 0, "failed": 1, "spend": {"tokens": 110, "cost": None}}
    assert (plan["to_measure"], plan["cells"]["base"]) == (1, base)


def test_runs_of_a_wide_round_are_scored_while_it_goes_on(lab):
    lab.scenario["variants"] = {"base": {}} | {f"cell{n}": {"context": f"Rule {n}"} for n in range(23)}
    lab.scenario["protocol"] |= {"repetitions": 2, "concurrency": 2}
    lab("run")
    kinds = [json.loads(line)["event"] for line in lab.read("events.jsonl").splitlines()]
    assert kinds[: kinds.index("RunScored")].count("RunEnded") < 16


@pytest.fixture
def terminals(lab):
    """Starts a command in a tmux of the test's own, and returns a function that reads its screen."""
    need(shutil.which("tmux"), "tmux is not installed")
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(lab.root / "tmux")]

    def start(name, *words):
        lab.save()
        line = shlex.join(["env", *map("=".join, lab.env.items()), sys.executable, "-m", *words])
        new = ["new", "-d", "-s", name, "-c", str(lab.folder), f"{line}; echo exit $?; sleep 60"]
        subprocess.run([*tmux, *new], check=True)
        capture = [*tmux, "capture-pane", "-p", "-J", "-S", "-", "-t", name]
        return lambda: " ".join(subprocess.check_output(capture, text=True).split())

    yield start
    subprocess.run([*tmux, "kill-server"])


@pytest.mark.parametrize("command", [("trysquare", "run"), ("doit",)], ids=" ".join)
def test_a_launch_and_status_watch_show_the_same_view_and_leave_none_of_it_behind(lab, terminals, command):
    lab.agent(f"until test -e {lab.root}/go || ! test -e AGENTS.md; do sleep 0.05; done; echo x > a.txt")
    view = "cell runs passed spent base 1/1 1/1 110 tok rule 0/1 - - rule #0 agent 0:"
    launch = terminals("launch", *command)
    wait_for(lambda: "base 1/1 1/1" in launch())
    watch = terminals("watch", "trysquare", "status", "--watch")
    wait_for(lambda: view in launch() and view in watch())
    (lab.root / "go").touch()
    wait_for(lambda: "exit 0" in launch() and "exit 0" in watch())
    for screen in (launch(), watch()):
        assert ("ok rule #0 passed" in screen, "measuring" in screen, "spent" in screen) == (
            True,
            False,
            False,
        )
    assert "complete, 2 of 2 runs valid" in watch()


def test_status_watch_ends_when_its_launch_is_killed(lab, terminals):
    lab.agent("sleep 50")
    launch = lab.start("run")
    wait_for(lambda: lab.launches == 2)
    watch = terminals("watch", "trysquare", "status", "--watch")
    wait_for(lambda: "base #0 agent" in watch())
    launch.send_signal(signal.SIGKILL)
    launch.communicate()
    wait_for(lambda: "exit 0" in watch())
    assert ("incomplete, 0 of 2" in watch(), "agent" in watch()) == (True, False)
