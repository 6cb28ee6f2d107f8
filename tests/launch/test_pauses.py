"""What the provider says decides whether a launch waits, scores the run, or stops."""

import json
import signal

from tests.support import wait_for


def report(**fields):
    return f"""echo '{json.dumps({"usage": {"input": 0, "output": 0}} | fields)}'; exit"""


def test_a_rate_limit_pauses_the_launch_which_then_finishes_by_itself(lab):
    lab.scenario["protocol"] |= {"repetitions": 6, "attempts": 1, "concurrency": 3}
    lab.agent(f"test -e {lab.root}/over || {{ {report(error='429 Too Many Requests')}; }}; echo x > a.txt")
    launch = lab.start("run")
    line = next(line for line in launch.stdout if "Paused" in line)
    (lab.root / "over").touch()
    output = launch.communicate()[0]
    assert ("rate limit until" in line, "answers again" in output, launch.returncode) == (True, True, 0)
    assert 12 < lab.launches <= 16


def test_status_shows_a_long_pause_and_a_resume_tries_with_one_run(lab):
    lab.scenario["protocol"] |= {"repetitions": 6, "concurrency": 3}
    lab.agent(report(error="429 Too Many Requests", retry_after=3600))
    for _ in range(2):
        before, launch = lab.launches, lab.start("run")
        assert "(60 min)" in next(line for line in launch.stdout if "Paused" in line)
        wait_for(lambda: "running  " not in lab("status", lab.archive))
        assert "Paused for a rate limit until" in lab("status", lab.archive)
        launch.send_signal(signal.SIGINT)
        assert (launch.communicate(), launch.returncode)[1] == 130
    assert (before <= 3, lab.launches - before) == (True, 1)


def test_a_cell_that_overflows_or_is_refused_is_scored_once(lab):
    lab.scenario["variants"] = {"base": {}, "long": {"model": "long"}, "shy": {"model": "shy"}}
    lab.scenario["agent"]["command"] += " {model}"
    overflow, refusal = report(error="400 prompt is too long"), report(error="content_filter")
    lab.agent(f"case $1 in long) {overflow};; shy) {refusal};; esac; echo x > a.txt")
    lab("run")
    lab("run")
    assert [(row["ending"], row["cause"], row["metrics"]["delivered"]) for row in lab.rows()] == [
        ("finished", None, True),
        ("limit", "overflow", False),
        ("finished", "refusal", False),
    ]
    assert lab.launches == 3


def test_a_launch_whose_cells_all_overflow_stops_and_is_not_resumed_on_top_of_those_runs(lab):
    lab.scenario["protocol"] |= {"repetitions": 9, "concurrency": 1}
    lab.agent(f"test -e {lab.root}/mended || {{ {report(error='400 prompt is too long')}; }}")
    assert "every cell overflowed" in lab("run", code=1)
    (lab.root / "mended").touch()
    assert "--overwrite" in lab("run", code=1)
    assert lab.launches == 2
    lab("run", "--overwrite")
    assert {row["ending"] for row in lab.rows()} == {"finished"}
