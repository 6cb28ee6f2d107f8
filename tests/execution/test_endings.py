"""A failure is not a score."""

import pytest

from tests.support import USAGE
from trysquare.execution.redaction import Redaction

PROVIDER_ERROR = """echo '{"usage": {"input": 70, "output": 7}, "error": "400 bad request"}'"""


@pytest.mark.parametrize(
    ("usage", "ending"),
    [
        (PROVIDER_ERROR, "provider_error"),
        (f"{USAGE}; kill -SEGV $$", "crashed"),
        ("echo done", "no_tokens"),
        ("""echo '{"usage": {"input": 0, "output": 0}}'""", "no_tokens"),
    ],
)
def test_a_failed_run_is_empty_and_in_no_aggregate(lab, usage, ending):
    lab.scenario["protocol"]["attempts"] = 2
    lab.agent(f"echo edit >> a.txt; if test -f AGENTS.md; then {usage}; exit; fi")
    output = lab("run", code=1)
    row = lab.row("rule")
    assert (row["state"], row["ending"], row["attempts"], row["metrics"]) == ("empty", ending, 2, {})
    assert lab.row("base")["state"] == "valid"
    assert "!!  rule" in output
    assert ending in lab.read("synthesis.md")
    assert (lab.read("synthesis.json")["complete"], lab.read("synthesis.json")["gaps"]) == (False, [])


def test_each_attempt_starts_clean_and_keeps_its_spend_across_launches(lab):
    lab.one_cell()
    lab.scenario["protocol"]["attempts"] = 1
    lab.agent(
        f"if test $(wc -l < {lab.root}/launches) -lt 3; then echo edit >> a.txt; {PROVIDER_ERROR}; exit; fi"
    )
    lab("run", code=1)
    lab("run", "--until-complete")
    row = lab.row()
    assert (row["attempts"], row["metrics"]["delivered"], row["usage"]["input"], lab.launches) == (
        3,
        False,
        100,
        3,
    )
    assert len(list(lab.run_folder(row).glob("attempts/*/session/stdout.log"))) == 2
    assert "264 tokens" in lab("status")


def test_a_bad_key_stops_the_launch_after_the_first_few_runs(lab):
    lab.scenario["protocol"] |= {"repetitions": 30, "concurrency": 2, "attempts": 1}
    lab.agent("", """echo '{"usage": {"input": 0, "output": 0}, "error": "401 bad key"}'""")
    output = lab("run", "--until-complete", code=1)
    assert "401 bad key" in output.partition("the launch stops")[2]
    assert lab.launches <= 4


def test_one_cell_that_always_fails_does_not_hold_up_the_others(lab):
    lab.scenario["protocol"] |= {"repetitions": 8, "attempts": 1}
    lab.agent("test -f AGENTS.md && exit 1; sleep 0.2")
    lab("run", code=1)
    assert [row["state"] for row in lab.rows("base")] == ["valid"] * 8


def test_a_failed_setup_launches_nothing_and_shows_its_output(lab):
    lab.write({"setup.sh": "#!/bin/sh\necho no such package >&2; exit 1\n"})
    lab.scenario["variants"]["rule"] = {"setup": "./setup.sh"}
    assert "no such package" in lab("run", code=1)
    assert (lab.row("rule")["state"], lab.row("rule")["ending"], lab.launches) == ("empty", "setup_failed", 1)


def test_edits_made_before_a_timeout_count_even_with_no_usage_reported_yet(lab):
    lab.scenario["protocol"] |= {"timeout": 1, "attempts": 1}
    lab.agent("test -f AGENTS.md || echo edit >> a.txt; sleep 60")
    lab("run", code=1)
    assert [(row["ending"], row["usage"]) for row in lab.rows()] == [("timeout", None), ("no_tokens", None)]


def test_an_agent_that_reports_nothing_can_be_declared_so(lab):
    lab.scenario["agent"]["usage"] = False
    lab.agent("echo edit >> a.txt", usage="")
    lab("run")
    assert [(row["state"], row["usage"]) for row in lab.rows()] == [("valid", None)] * 2
    assert {gap["measure"] for gap in lab.read("synthesis.json")["gaps"]} == {"duration", "delivered"}


def test_the_prompt_and_the_cells_settings_reach_the_agent_as_written(lab):
    prompt = "- fix `src/a.py` @team $HOME {model} é\n" * 8000
    lab.scenario["task"]["prompt"] = prompt
    lab.scenario["agent"]["command"] = "./agent.sh {model}:{thinking} {system}"
    lab.scenario["variants"] = {"base": {"model": "two words; x", "thinking": "high", "system": "Be terse"}}
    lab.agent('cat > got; echo "$1" > args; cat "$2" >> args')
    lab.validator(
        "return {'same': (run.repo / 'got').read_text() == run.prompt, 'size': "
        "len(run.prompt), 'args': (run.repo / 'args').read_text()}",
        ["same", "size", "args"],
    )
    lab("run")
    metrics = lab.row()["metrics"]
    assert (metrics["same"], metrics["size"], metrics["args"]) == (
        True,
        len(prompt),
        "two words; x:high\nBe terse",
    )


def test_feedback_is_asked_for_and_kept_from_validators(lab):
    lab.scenario["task"]["prompt_feedback"] = True
    response = r"Fixed it.\n\n## Prompt feedback\n- which file?"
    lab.agent(
        "grep -q '## Prompt feedback' || exit 1", USAGE.replace("echo", "printf %s").replace("done", response)
    )
    lab.validator("return {'said': run.response}", ["said"])
    lab("run")
    assert lab.row()["metrics"]["said"] == "Fixed it."
    assert lab("feedback").count("- which file?") == 2


def test_ping_asks_each_distinct_agent_once_and_fails_on_a_bad_key(lab):
    assert lab("validate", "--ping").count("ok  ping") == lab.launches == 1
    lab.agent("", PROVIDER_ERROR)
    assert "400 bad request" in lab("validate", "--ping", code=1)
    assert not (lab.folder / "out").exists()


def test_a_secret_across_two_blocks_of_a_log_is_masked(tmp_path):
    (tmp_path / "log").write_bytes(b"x" * ((1 << 20) - 4) + b'a"secret"value, escaped a\\"secret\\"value')
    Redaction({"KEY": 'a"secret"value', "LEVEL": "x"}, {}).copy(tmp_path / "log", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes().endswith(b"xx[masked KEY], escaped [masked KEY]")


def test_a_secret_that_is_also_a_word_of_the_records_spoils_none(lab):
    lab.env |= {"A_KEY": "assistant", "B_KEY": "delivered"}
    lab.config["isolation"]["env"] = ["A_KEY", "B_KEY"]
    lab("run")
    assert lab.row()["metrics"]["delivered"] is True


def test_what_a_failed_setup_prints_is_masked(lab):
    lab.env["NPM_TOKEN"] = "npm-secret-123"
    lab.scenario["task"]["setup"] = "sh -c 'echo token $NPM_TOKEN; exit 1'"
    lab("run", code=1)
    assert "token [masked NPM_TOKEN]" in lab.row()["detail"]


def test_a_usage_figure_that_is_not_understood_is_named(lab):
    lab.agent("", """echo '{"usage": {"input": 1, "cache_read": 90, "reasoning": 5}}'""")
    assert "not counted in its usage: reasoning" in lab("run")
    assert lab.row()["usage"]["cacheRead"] == 90
