"""What the agent caused is a score, and what the machine caused is not."""

import re

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(params=["check", "assay"])
def tested(request, lab):
    """Gives a function that sets the test script. `tests` comes from the check, or from `run.tests()`."""

    def with_tests(script):
        lab.write({"test.sh": f"#!/bin/sh\n{script}\n"})
        lab.scenario["task"]["test_command"] = str(lab.folder / "test.sh")
        if request.param == "check":
            lab.scenario["validation"][0]["metrics"].append("tests")
        else:
            lab.validator("return {'tests': run.tests(timeout=2)}", ["tests"])
        return lab

    return with_tests


def results(lab):
    return [row["metrics"]["tests"] for row in lab.rows()]


def test_a_build_that_the_patch_broke_fails_and_one_that_never_worked_is_unjudged(tested):
    lab = tested("true")
    lab.agent("test -f AGENTS.md && touch broken; echo x > a.txt")
    lab.scenario["task"]["prepare"] = ["true", "test ! -f broken"]
    lab("run")
    assert results(lab) == [True, False]
    assert lab.row("rule")["reasons"]["tests"].startswith("the build is broken")
    lab.scenario["task"]["prepare"] = "false"
    lab("render")
    assert results(lab) == [None, None]


@pytest.mark.parametrize(
    "mishap",
    [
        "kill -KILL $$",
        "sh -c 'kill -KILL $$'; exit $?",
        "echo 'make: *** [test] Killed'; exit 2",
        "echo x > /dev/full || { echo 'write: No space left on device'; exit 1; }",
    ],
)
def test_a_signal_or_a_full_disk_stands_only_if_it_repeats(tested, tmp_path, mishap):
    lab = tested(f"if test -f AGENTS.md || mkdir {tmp_path}/once; then {mishap}; fi")
    lab("run")
    assert results(lab) == [True, False]


def test_the_second_scoring_is_alone(tested, tmp_path):
    crowded = f"test $(ls {tmp_path}/in | wc -l) = 1"
    lab = tested(
        f"mkdir -p {tmp_path}/in/$$; echo >> {tmp_path}/scorings; sleep 0.15; {crowded}; ok=$?; "
        f"rmdir {tmp_path}/in/$$; test $ok = 0 || kill -KILL $$"
    )
    lab.scenario["protocol"]["repetitions"] = 2
    lab("run")
    assert results(lab) == [True] * 4
    assert len((tmp_path / "scorings").read_text()) > 4


def test_a_timeout_stands_only_if_it_repeats_and_is_then_named(tested, tmp_path):
    lab = tested(f"if test -f AGENTS.md || mkdir {tmp_path}/once; then sleep 99; fi")
    if len(lab.scenario["validation"]) == 1:
        lab.scenario["protocol"]["timeout"] = 1
    lab("run")
    assert [(row["metrics"]["tests"], row["timed_out"]) for row in lab.rows()] == [
        (True, []),
        (False, ["tests"]),
    ]


def test_hanging_code_gets_a_limit_that_fits_the_tests_the_second_time(lab):
    lab.scenario["task"]["test_command"] = "sh -c 'test ! -f AGENTS.md || sleep 99'"
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab("run", "--timeout", 12)
    assert 5 <= float(re.search(r"timed out after ([\d.]+) s", lab.row("rule")["reasons"]["tests"])[1]) < 12


def test_a_test_that_prints_too_much_or_talks_of_timeouts_is_read_alike_everywhere(tested):
    lab = tested("test -f AGENTS.md && exec head -c 3000000 /dev/zero; echo it timed out after 3 s; exit 1")
    lab.config["defaults"]["stream_limit"] = 1
    lab("run")
    assert [(row["metrics"]["tests"], row["timed_out"]) for row in lab.rows()] == [(False, [])] * 2
    assert "more than the stream limit" in lab.row("rule")["reasons"]["tests"]
    assert not [path for path in lab.archive.rglob("validation/*.json") if '"cut_at": 9' in path.read_text()]


def test_a_validator_that_is_killed_once_is_run_again(lab):
    body = f"import os\nif not os.system('mkdir {lab.root}/once'):\n    os.kill(os.getpid(), 9)"
    lab.one_cell()
    lab.validator(f"{body}\nreturn {{'n': 1}}", ["n"])
    lab("run")
    assert lab.row()["metrics"]["n"] == 1
