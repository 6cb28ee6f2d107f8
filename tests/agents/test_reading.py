"""Reading made-up output, which needs no agent installed."""

import json

import pytest

from tests import support
from trysquare.agents import NAMES, agent
from trysquare.agents.base import Output
from trysquare.agents.model_names import same_model
from trysquare.archive.records import Usage
from trysquare.sandbox.base import INSIDE
from trysquare.sandbox.processes import Outcome
from trysquare.spec.model import Inputs

TIMEOUT = Outcome("timeout", -15, 9)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))

    def lines(events):
        return "".join((event if isinstance(event, str) else json.dumps(event)) + "\n" for event in events)

    def read(cli, events, *, home=None, outcome=Outcome("exited"), usage=True):  # noqa: B008
        support.write(tmp_path, {"stdout": lines(events), "stderr": "a complaint"})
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


def test_pi_pays_for_a_compaction_which_is_no_turn(read):
    summary = {"type": "compaction_end", "result": {"usage": {"input": 7, "cost": {"total": 0.1}}}}
    reading = read("pi", [summary, pi_reply("stop"), {"type": "agent_settled"}])
    assert (reading.ending, reading.usage) == ("finished", Usage(input=17, output=10, turns=1, cost=0.2))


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
