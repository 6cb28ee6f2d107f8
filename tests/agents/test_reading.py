"""Reading made-up output, which needs no agent installed."""

import json
import os

import pytest

from tests import support
from trysquare.agents import NAMES, agent
from trysquare.agents.base import Output
from trysquare.agents.model_names import same_model
from trysquare.archive.records import Usage
from trysquare.processes.runner import Outcome
from trysquare.sandbox.base import INSIDE
from trysquare.spec.model import Inputs

TIMEOUT = Outcome("timeout", -15, 9)
KILLED = Outcome("interrupted")
PRINTED = 1_900_000_000
"""When the made-up output was written: 2030-03-17T17:46:40Z."""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))

    def lines(events):
        return "".join((event if isinstance(event, str) else json.dumps(event)) + "\n" for event in events)

    def read(cli, events, *, home=None, outcome=Outcome("exited"), usage=True, stderr="a complaint"):  # noqa: B008
        support.write(tmp_path, {"stdout": lines(events), "stderr": stderr})
        os.utime(tmp_path / "stdout", (PRINTED, PRINTED))
        support.write(tmp_path / "home", {name: lines(entries) for name, entries in (home or {}).items()})
        inputs = Inputs(cli=cli, provider="p", model="m-1", thinking="high", prompt="", usage=usage)
        files = (tmp_path / name for name in ("stdout", "stderr", "home"))
        return agent(cli).read(Output(inputs, outcome, *files, INSIDE))

    return read


def pi_reply(reason, tokens=10, **more):
    usage = {"input": tokens, "output": tokens, "cost": {"total": tokens / 100}}
    message = {"role": "assistant", "model": "m-1", "content": [], "usage": usage, "stopReason": reason}
    return {"type": "message_end", "message": message | more}


def claude_reply(name, output, **more):
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 5, "output_tokens": output}
    return {
        "type": "assistant",
        "message": {"id": name, "model": "m-1", "content": [], "usage": usage},
    } | more


def opencode_step(name, reason):
    tokens = {"input": 10, "output": 3, "reasoning": 2, "cache": {"read": 0, "write": 0}}
    return {"id": name, "reason": reason, "tokens": tokens, "cost": 0}


@pytest.mark.parametrize("cli", [name for name in NAMES if name != "command"])
def test_output_that_makes_no_sense_is_a_crash_with_its_cause(read, cli):
    junk = ["text", "{broken", {"type": 3}, {}, {"type": "message_end", "message": None}, {"type": "result"}]
    reading = read(cli, junk, outcome=Outcome("exited", 1))
    assert (reading.ending, reading.usage.tokens) == ("crashed", 0)
    assert "a complaint" in reading.detail


def test_pi_stopped_while_it_waits_to_retry_is_a_provider_error(read):
    events = [pi_reply("toolUse"), pi_reply("error", 0, errorMessage="503"), {"type": "auto_retry_start"}]
    reading = read("pi", events, outcome=TIMEOUT)
    assert (reading.ending, reading.detail) == ("provider_error", "503")
    assert reading.usage == Usage(input=10, output=10, turns=1, retries=1, cost=0.1)


def test_pi_pays_for_a_compaction_which_is_a_turn(read):
    summary = {"type": "compaction_end", "result": {"usage": {"input": 7, "cost": {"total": 0.1}}}}
    reading = read("pi", [summary, pi_reply("stop"), {"type": "agent_settled"}])
    assert (reading.ending, reading.usage) == ("finished", Usage(input=17, output=10, turns=2, cost=0.2))


def test_one_request_without_a_price_leaves_the_run_without_a_cost(read):
    free = pi_reply("stop", usage={"input": 5, "output": 5, "cost": {"total": 0}})
    assert read("pi", [pi_reply("toolUse"), free]).usage == Usage(input=15, output=15, turns=2)


def test_a_transcript_stays_small_however_much_the_tools_print(read):
    start = {
        "type": "tool_execution_start",
        "toolCallId": "a",
        "toolName": "write",
        "args": {"path": "./b/../c"},
    }
    end = {
        "type": "tool_execution_end",
        "toolCallId": "a",
        "isError": False,
        "result": {"content": "x" * 60_000},
    }
    events = read("pi", [start, json.dumps(end)] * 700).transcript.events
    assert sum(len(event.text) for event in events) < 21_000_000
    assert [event.writes for event in events] == [["c"]] * 700


def test_claude_without_a_result_is_summed_from_its_sessions_once_per_reply(read):
    main = [claude_reply("a", 50, isSidechain=False, effort="high")] * 2
    home = {
        ".claude/projects/p/s.jsonl": main,
        ".claude/projects/p/s/subagents/x.jsonl": [claude_reply("b", 30)],
    }
    reading = read("claude", [claude_reply("a", 1)] * 2, home=home, outcome=TIMEOUT)
    assert reading.usage == Usage(input=20, cache_write=10, output=80, turns=2)
    assert (reading.ending, reading.model, reading.thinking) == ("crashed", "m-1", "high")


def test_claude_is_a_provider_error_only_while_its_last_request_has_failed(read):
    retry = {"type": "system", "subtype": "api_retry", "error_status": 529}
    assert read("claude", [claude_reply("a", 1), retry], outcome=TIMEOUT).ending == "provider_error"
    assert read("claude", [retry, claude_reply("a", 1)], outcome=TIMEOUT).ending == "crashed"


def test_the_totals_of_claudes_second_result_include_the_first(read):
    def result(tokens):
        totals = {"modelUsage": {"m-1": {"inputTokens": tokens}}, "total_cost_usd": tokens / 100}
        return {"type": "result", "subtype": "success", "is_error": False} | totals

    usage = read("claude", [result(100), result(300)]).usage
    assert (usage.input, usage.cost) == (300, 3)


def test_a_request_that_two_codex_sessions_hold_is_counted_once(read):
    def record(name):
        usage = {"input_tokens": 100, "cached_input_tokens": 40, "output_tokens": 9}
        return {"type": "token_usage_record", "payload": {"response_id": name, "usage": usage}}

    home = {
        ".codex/sessions/main.jsonl": [record("a")],
        ".codex/sessions/fork.jsonl": [record("a"), record("b")],
    }
    reading = read("codex", [{"type": "error", "message": "Reconnecting... 1/5"}], home=home, outcome=TIMEOUT)
    assert reading.ending == "provider_error"
    assert reading.usage == Usage(input=120, cache_read=80, output=18, turns=2, retries=1)


@pytest.mark.parametrize("last", [{"retry": "Overloaded"}, {"step": opencode_step("b", "unknown")}])
def test_opencode_stopped_while_it_asks_again_is_a_provider_error(read, last):
    step = opencode_step("a", "tool-calls")
    events = [{"type": "step_finish", "part": step}, {"type": "step_start"}]
    reading = read(
        "opencode", events, home={".trysquare/notes.jsonl": [{"step": step}, last]}, outcome=TIMEOUT
    )
    assert (reading.ending, reading.usage.retries) == ("provider_error", 1)


def test_a_session_that_links_out_of_the_home_is_not_read(read, tmp_path):
    support.write(tmp_path, {"private.jsonl": "{}", "home/.codex/sessions/own.jsonl": "{}"})
    (tmp_path / "home/.codex/sessions/link.jsonl").symlink_to(tmp_path / "private.jsonl")
    assert [path.name for path in read("codex", []).sessions] == ["own.jsonl"]


def test_the_last_report_of_a_command_counts(read):
    last = {
        "usage": {"input": 5.0, "cacheRead": 2, "cacheWrite": None, "output": 1},
        "response": "hi",
        "metrics": {"ok": True},
    }
    reading = read("command", [{"usage": {"input": 99}}, last, "bye", {"other": 1}])
    assert (reading.ending, reading.usage) == ("finished", Usage(input=5, cache_read=2, output=1))
    assert (reading.transcript.response, reading.answer["metrics"]) == ("hi", {"ok": True})


@pytest.mark.parametrize(
    "figures",
    ['{"input": NaN}', '{"input": -1}', '{"input": "5"}', '{"input": true}', '{"cost": Infinity}', "7"],
)
def test_a_malformed_report_is_never_a_number_nor_gives_way_to_an_earlier_one(read, figures):
    reading = read("command", [{"usage": {"input": 99}}, f'{{"usage": {figures}}}'])
    assert (reading.ending, reading.usage) == ("crashed", None)
    assert "malformed" in reading.detail


def test_how_a_command_ends(read):
    report, failed = {"usage": {"input": 5}}, Outcome("exited", 2)
    assert read("command", [report | {"error": "429"}], outcome=failed).ending == "provider_error"
    assert (read("command", [report], outcome=failed).ending, read("command", ["hi"]).ending) == (
        "crashed",
        "no_tokens",
    )
    silent = read("command", ["hi"], usage=False)
    assert (silent.ending, silent.usage, silent.transcript.response) == ("finished", None, "hi")


def ending(reading):
    return reading.ending, reading.cause, reading.final


def test_an_overflow_is_a_result_only_once_the_agent_has_given_up(read):
    events = [pi_reply("error", 0, errorMessage="400 prompt is too long"), {"type": "compaction_start"}]
    assert ending(read("pi", events, outcome=KILLED)) == ("crashed", None, False)
    assert ending(read("pi", events, outcome=Outcome("exited", 137))) == ("crashed", None, False)
    settled = [*events, {"type": "agent_settled"}]
    assert ending(read("pi", settled, outcome=KILLED)) == ("limit", "overflow", True)


def test_a_run_of_another_model_has_no_cause_that_would_make_it_a_result(read):
    events = [pi_reply("error", model="other-2", rawStopReason="refusal"), {"type": "agent_settled"}]
    assert ending(read("pi", events)) == ("mismatch", None, True)


@pytest.mark.parametrize(
    "after",
    [[], [{"type": "agent_settled", "aborted": True}], [{"type": "agent_settled"}, {"type": "agent_start"}]],
)
def test_pi_is_not_final_until_it_has_settled_for_good(read, after):
    assert ending(read("pi", [pi_reply("stop"), *after], outcome=KILLED)) == ("crashed", None, False)


def test_pi_does_not_take_an_earlier_rejection_for_its_last_error(read):
    home = {".trysquare/notes.jsonl": [{"rejected": "429 retry-after 60", "at": 5000}]}
    soon, late = (pi_reply("error", 0, errorMessage="Connection error", timestamp=at) for at in (4000, 6000))
    readings = [read("pi", [reply], home=home) for reply in (soon, late)]
    assert [(r.cause, r.retry_at) for r in readings] == [("rate_limit", 65), ("outage", None)]


START = {"type": "system", "subtype": "init", "model": "m-1"}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "modelUsage": {}}
RUNNING, ENDED = ({"type": "system", "subtype": "background_tasks_changed", "tasks": t} for t in ([{}], []))
TOOL_RESULT = {"type": "user", "message": {"content": []}}


@pytest.mark.parametrize(
    ("events", "final"),
    [
        ([RESULT], True),
        ([RESULT | {"subtype": "error_during_execution", "is_error": True}], False),
        ([RESULT | {"queued_turn_count": 1}], False),
        ([RUNNING, TOOL_RESULT, RESULT], False),
        ([RUNNING, TOOL_RESULT, ENDED, RESULT], False),
        ([RUNNING, TOOL_RESULT, ENDED, TOOL_RESULT, RESULT], True),
        ([RUNNING, TOOL_RESULT, ENDED, START, RESULT], False),
        ([RUNNING, TOOL_RESULT, ENDED, START, RESULT, RESULT], True),
        ([RESULT, START], False),
    ],
)
def test_claude_is_final_once_no_turn_and_no_task_is_left(read, events, final):
    reading = read("claude", [START, *events], outcome=KILLED)
    assert ending(reading) == ("finished" if final else "crashed", None, final)


@pytest.mark.parametrize(
    ("overage", "expected"), [(False, ("usage_cap", PRINTED + 900)), (True, ("rate_limit", PRINTED - 98))]
)
def test_claude_is_capped_only_when_its_subscription_turned_the_request_down(read, overage, expected):
    limit = {"status": "rejected", "resetsAt": PRINTED + 900, "isUsingOverage": overage}
    retry = {"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 2000}
    retry["written_at"] = "2030-03-17T17:45:00Z"
    reading = read("claude", [{"type": "rate_limit_event", "rate_limit_info": limit}, retry], outcome=TIMEOUT)
    assert (reading.cause, reading.retry_at) == expected


@pytest.mark.parametrize(("used", "seconds"), [(100, 830), (40, 860)])
def test_codex_names_the_end_of_a_cap_by_its_own_clock_unless_its_session_has_it(read, used, seconds):
    limits = {"primary": {"used_percent": used, "resets_at": PRINTED + 830}, "secondary": None}
    session = [
        {"type": "session_meta", "payload": {"timestamp": "2030-03-17T17:40:00.700Z"}},
        {"type": "event_msg", "payload": {"type": "token_count", "rate_limits": limits}},
    ]
    failed = {"type": "turn.failed", "error": {"message": "A usage limit. Try again at 3:00 AM."}}
    reading = read("codex", [failed], home={".codex/sessions/rollout-2030-03-18T02-40-00-a.jsonl": session})
    assert (*ending(reading), reading.retry_at) == ("provider_error", "usage_cap", True, PRINTED + seconds)


@pytest.mark.parametrize(("answered", "cause"), [("17:46:39", "outage"), ("17:46:41", None)])
def test_a_wait_in_the_log_of_codex_counts_until_the_model_answers(read, answered, cause):
    log = "2030-03-17T17:46:40.000000Z TRACE retry.attempt=1 retry.delay_ms=60000"
    reply = {
        "type": "response_item",
        "timestamp": f"2030-03-17T{answered}Z",
        "payload": {"role": "assistant"},
    }
    reading = read("codex", [], home={".codex/sessions/a.jsonl": [reply]}, outcome=TIMEOUT, stderr=log)
    assert (reading.cause, reading.retry_at) == (cause, cause and PRINTED + 60)


@pytest.mark.parametrize(("notes", "final"), [([], False), ([{"idle": 2}], False), ([{"idle": 1}], True)])
def test_opencode_is_final_once_it_is_idle_and_has_printed_every_step(read, notes, final):
    step = opencode_step("a", "stop")
    home = {".trysquare/notes.jsonl": [{"step": step}, *notes]}
    reading = read("opencode", [{"type": "step_finish", "part": step}], home=home, outcome=KILLED)
    assert ending(reading) == ("finished" if final else "crashed", None, final)


def test_opencode_aborted_in_its_wait_is_still_a_provider_error_and_not_final(read):
    aborted = {"error": {"name": "MessageAbortedError"}}
    notes = [{"retry": "Later.", "status": 429, "at": 5000, "next": 65_000}, aborted, {"idle": 1}]
    home = {".trysquare/notes.jsonl": notes}
    reading = read("opencode", [{"type": "error"} | aborted], home=home, outcome=TIMEOUT)
    assert (*ending(reading), reading.retry_at) == ("provider_error", "rate_limit", False, 65)


PROGRESS = {"usage": {"input": 5}}
REPORT = PROGRESS | {"response": ""}


@pytest.mark.parametrize(
    ("lines", "final"),
    [
        ([PROGRESS, REPORT, ""], True),
        ([PROGRESS], False),
        ([REPORT, PROGRESS], False),
        ([REPORT, "still working"], False),
        ([REPORT, "[1]"], False),
        ([REPORT, '{"usage": {"input": 9}, "response": "cut sh'], False),
        ([{"usage": 7, "response": ""}], False),
    ],
)
def test_a_command_is_final_when_its_last_line_is_a_report_with_a_response(read, lines, final):
    assert ending(read("command", lines, outcome=KILLED)) == ("finished" if final else "crashed", None, final)


def test_a_command_that_fails_after_its_report_has_crashed(read):
    assert ending(read("command", [REPORT], outcome=Outcome("exited", 2))) == ("crashed", None, False)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"error": "prompt is too long", "retry_after": 5}, ("limit", "overflow", None)),
        ({"error": {"code": "content_filter"}}, ("finished", "refusal", None)),
        ({"error": "429, try again in 9s"}, ("provider_error", "rate_limit", PRINTED + 9)),
        ({"error": "503", "retry_after": 2.5}, ("provider_error", "outage", PRINTED + 2.5)),
        ({"error": "come back", "retry_after": 7}, ("provider_error", "rate_limit", PRINTED + 7)),
        ({"error": "503", "retry_after": "soon"}, ("provider_error", "outage", None)),
        ({"error": "401"}, ("provider_error", None, None)),
    ],
)
def test_the_error_of_a_command_is_read_like_any_agents(read, fields, expected):
    reading = read("command", [PROGRESS | fields], outcome=Outcome("exited", 1))
    assert (reading.ending, reading.cause, reading.retry_at) == expected
    assert reading.usage == Usage(input=5)


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("sonnet", "claude-sonnet-4-5-20250929"),
        ("claude-opus-4-0", "claude-opus-4-20250514"),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929"),
        ("anthropic/claude-sonnet-4.5", "claude-4.5-sonnet-20250929"),
        ("gpt-4o", "gpt-4o-2024-08-06"),
        ("mistral-large-latest", "mistral-large-2411"),
        ("deepseek-chat", "deepseek-v3.2"),
        ("kimi-for-coding", "kimi-k2.5"),
        ("openrouter/auto", "openai/gpt-5"),
        ("qwen3-coder:free", "/models/Qwen3-Coder-30B-Q4_K_M.gguf"),
    ],
)
def test_an_alias_or_a_snapshot_is_the_same_model(asked, answered):
    assert same_model(asked, answered)


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ("sonnet", "claude-haiku-4-5"),
        ("claude-opus-4", "claude-opus-4-1"),
        ("gpt-5", "gpt-5-mini-2025-08-07"),
        ("gpt-4", "gpt-4o"),
        ("deepseek-v3", "deepseek-v4"),
        ("mistral-large-latest", "mistral-small-3.2"),
        ("llama-3.1-70b", "llama-3.1-8b"),
        ("ours", "theirs"),
    ],
)
def test_another_version_tier_or_size_is_another_model(asked, answered):
    assert not same_model(asked, answered)
