"""How each real agent's output reads when its provider fails or its model stops. The model is scripted."""

import json
import time

import pytest
from msgspec.structs import replace

from tests.agents.dialects import AGENTS, CLIS, cli_of, delegate, shell, tokens, write
from tests.agents.direct import launch
from trysquare.agents import agent
from trysquare.processes.runner import Outcome
from trysquare.rehearsal.script import Reply, ScriptedCall

pytestmark = pytest.mark.real_agents
DONE = Reply("Done.")
HOUR = 3600


def error(status, message, headers=None, **fields):
    return Reply(status=status, error={"message": message, **fields}, headers=headers or {})


def too_long(cli):
    if cli == "claude":
        return error(400, "prompt is too long: 250000 tokens > 200000 maximum", type="invalid_request_error")
    return error(400, "Too much.", type="invalid_request_error", code="context_length_exceeded")


def edit(cli):
    return Reply("Editing.", write(cli, "new.txt", "hello"))


def read(stage, *replies, **options):
    stage.replies(*replies)
    return agent(stage.cli).read(launch(stage, **options))


def ending(reading):
    return reading.ending, reading.cause, reading.final


def after_request(stage, number):
    """Stops the agent once it has had time to act on the reply to this request."""
    since = []

    def due():
        if len(stage.model.received) >= number:
            since.append(time.monotonic())
        return since and since[-1] - since[0] > 2

    return due


def let_pi_compact(stage):
    retry = {"maxRetries": 1, "baseDelayMs": 1}
    stage.track({".pi/settings.json": json.dumps({"retry": retry, "compaction": {"keepRecentTokens": 1}})})


def speak_messages(stage):
    """Have pi and opencode use Anthropic's format."""
    for name, usual, other in (
        (".pi/agent/models.json", "openai-completions", "anthropic-messages"),
        (".config/opencode/opencode.json", "openai-compatible", "anthropic"),
    ):
        (stage.home / name).write_text((stage.home / name).read_text().replace(usual, other))


@pytest.mark.parametrize("edits", [0, 1])
def test_an_overflow_is_a_limit(real, edits):
    reading = read(real, *[edit(real.cli)] * edits, too_long(real.cli))
    assert ending(reading) == ("limit", "overflow", True)
    assert tokens(reading.usage) == tokens(real.model.billed)
    assert reading.usage.turns == edits


def test_a_reply_that_stops_at_the_end_of_the_context_is_an_overflow(real):
    reading = read(real, edit(real.cli), Reply("And so", fault="overflow"))
    assert (reading.ending, reading.cause) == ("limit", "overflow")
    # Our plugin ends opencode here, at times before it has printed its last step.
    assert reading.final or real.cli == "opencode"
    assert tokens(reading.usage) == tokens(real.model.billed)


def test_opencode_is_not_stopped_by_a_model_that_only_quotes_an_overflow(stage):
    quote = '"finish_reason": "model_context_window_exceeded"'
    reading = read(stage.use("opencode"), Reply(quote, write("opencode", "new.txt", quote)), DONE)
    assert (*ending(reading), reading.transcript.response) == ("finished", None, True, "Done.")


@pytest.mark.parametrize("cli", ["pi", "claude", "opencode"])
def test_an_overflow_that_compacting_gets_past_is_an_ordinary_run_with_one_more_turn(stage, cli):
    let_pi_compact(stage)
    summary = Reply("<summary>So far, an edit.</summary>")
    reading = read(stage.use(cli), edit(cli), edit(cli), too_long(cli), summary, DONE)
    assert ending(reading) == ("finished", None, True)
    assert (reading.usage.turns, reading.usage.tokens) == (4, stage.model.billed.tokens)


@pytest.mark.parametrize("cli", ["pi", "claude", "opencode"])
def test_an_overflow_is_no_result_when_a_rate_limit_prevents_compacting(stage, cli):
    let_pi_compact(stage)
    reading = read(stage.use(cli), edit(cli), edit(cli), too_long(cli), Reply(status=429))
    assert ending(reading) == ("provider_error", "rate_limit", True)


def test_a_refusal_is_a_finished_run(real):
    reading = read(real, edit(real.cli), Reply("No.", fault="refusal"))
    assert ending(reading) == ("finished", "refusal", True)
    assert reading.detail.startswith("the model refused")


@pytest.mark.parametrize("cli", ["pi", "opencode"])
@pytest.mark.parametrize(("stop", "ends"), [("refusal", "finished"), ("overflow", "limit")])
def test_the_stops_of_the_messages_protocol_read_the_same(stage, cli, stop, ends):
    speak_messages(stage)
    stage.use(cli).scenario["agent"]["thinking"] = "high" if cli == "pi" else "default"
    reading = read(stage, edit(cli), Reply("No.", fault=stop))
    assert (*ending(reading), reading.usage.turns) == (ends, stop, True, 2)


@pytest.mark.parametrize("cli", ["pi", "codex", "opencode"])
def test_a_prompt_that_the_provider_will_not_take_is_a_refusal(stage, cli):
    reading = read(stage.use(cli), error(400, "No.", type="invalid_request_error", code="invalid_prompt"))
    assert ending(reading) == ("finished", "refusal", True)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(429, "Your prompt is too long for your tokens per minute."), "rate_limit"),
        (Reply(status=529), "outage"),
        (error(429, "Pay.", type="insufficient_quota", code="insufficient_quota"), None),
        (Reply(status=403), None),
    ],
    ids=["429", "529", "no credit", "403"],
)
def test_a_provider_error_says_whether_waiting_can_mend_it(real, reply, cause):
    assert ending(read(real, reply)) == ("provider_error", cause, True)


def test_an_error_in_the_middle_of_a_stream_is_read_like_any_other(stage):
    reading = read(stage.use("codex"), Reply(error={"code": "server_is_overloaded", "message": "Busy."}))
    assert ending(reading) == ("provider_error", "outage", True)


@pytest.mark.parametrize(("status", "cause"), [(429, "rate_limit"), (503, "outage")])
def test_a_retry_after_is_known_even_from_an_agent_that_is_stopped_in_its_sleep(real, status, cause):
    config = real.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("request_max_retries = 0", "request_max_retries = 1"))
    # Claude Code gives up on a long wait without saying how long, and lengthens a short one a little.
    wait, start = 50 if real.cli == "claude" else HOUR, time.time()
    reply = error(status, "Later.", {"Retry-After": str(wait)})
    reading = read(real, edit(real.cli), reply, stop_when=after_request(real, 2))
    assert ending(reading) == ("provider_error", cause, real.cli == "pi")
    assert start + wait <= reading.retry_at <= time.time() + wait + 15


@pytest.mark.parametrize(("cli", "hours"), [*((cli, 2) for cli in CLIS), ("codex", 72)])
def test_a_usage_cap_ends_when_the_provider_says_in_any_time_zone(stage, cli, hours):
    stage.use(cli).env["TZ"] = "<+0545>-5:45"
    stage.config["isolation"]["env"].append("TZ")
    end = int(time.time()) + hours * HOUR
    reply = error(429, "No more for now.", type="usage_limit_reached", resets_at=end)
    if cli == "claude":
        limit = {"status": "rejected", "reset": str(end), "representative-claim": "five_hour"}
        reply = error(429, "No.", {f"anthropic-ratelimit-unified-{key}": limit[key] for key in limit})
    reading = read(stage, reply)
    assert ending(reading) == ("provider_error", "usage_cap", True)
    # Codex names only the minute.
    assert end <= reading.retry_at <= end + (60 if cli == "codex" else 0)


def test_an_agent_that_is_stopped_at_work_after_a_retry_has_neither_failed_nor_finished(real):
    # With no sandbox between, the signal reaches the agent itself.
    real.config["isolation"]["backend"] = "none"
    work = Reply("Waiting.", shell(real.cli, "sleep 100"))
    reading = read(real, Reply(status=429), work, stop_when=after_request(real, 2))
    assert ending(reading) == ("crashed", None, False)


def test_the_last_word_is_final_whatever_became_of_the_process(real):
    real.replies(Reply(call=shell(real.cli, "echo log=$RUST_LOG.")), DONE)
    reading = agent(real.cli).read(replace(launch(real), outcome=Outcome("interrupted")))
    assert ending(reading) == ("finished", None, True)
    assert tokens(reading.usage) == tokens(real.model.billed)
    assert "log=." in real.model.received[-1].results[0]


@pytest.mark.parametrize("work", ["shell", "subagent", "wake-up"])
def test_claude_code_is_not_final_while_it_has_work_in_the_background(stage, work):
    stage.use("claude").write({"helper.md": "---\ndescription: Helps\nmodel: inherit\n---\nHELPER-BODY"})
    stage.give(team={"kind": "agents", "paths": ["helper.md"]})
    later = {"delaySeconds": 600, "reason": "To check", "prompt": "Go on", "noop": False}
    call = {"shell": shell("claude", "sleep 100"), "subagent": delegate("claude", "helper")}.get(work)
    if call:
        call.arguments["run_in_background"] = True

    def script(request):
        if "HELPER-BODY" in request.system:
            return Reply(fault="hang")
        return DONE if request.results else Reply(call=call or ScriptedCall("ScheduleWakeup", later))

    stage.model.script = script
    output = launch(stage, stop_when=after_request(stage, 2))
    reading = agent("claude").read(output)
    assert (output.outcome.how, reading.transcript.response) == ("interrupted", "Done.")
    assert ending(reading) == ("crashed", None, False)


def matrix_of_all(stage):
    stage.use("pi").scenario["variants"] = {cli: AGENTS[cli] for cli in CLIS}
    stage.scenario["verdict"]["reference"] = "pi"
    stage.scenario["protocol"]["attempts"] = 3


@pytest.mark.parametrize(("stop", "ends"), [("overflow", "limit"), ("refusal", "finished")])
def test_an_overflow_or_a_refusal_after_an_edit_is_scored_and_never_launched_again(stage, stop, ends):
    matrix_of_all(stage)
    started = []

    def script(request):
        cli = cli_of(request)
        if cli not in started:
            started.append(cli)
            return edit(cli)
        return too_long(cli) if stop == "overflow" else Reply("No.", fault="refusal")

    stage.model.script = script
    stage("run")
    requests = len(stage.model.received)
    stage("run")
    assert len(stage.model.received) == requests
    assert not list(stage.archive.rglob("attempt.json"))
    for row in map(stage.row, CLIS):
        assert (row["state"], row["ending"], row["metrics"]["touched"]) == ("valid", ends, ["new.txt"])


def test_an_overflow_at_the_first_request_is_scored_when_another_cell_fits(stage):
    matrix_of_all(stage)
    stage.scenario["variants"]["fits"] = {"context": "SHORT-RULES"}
    stage.model.script = lambda request: DONE if "SHORT-RULES" in request.text else too_long(cli_of(request))
    stage("run")
    for row in map(stage.row, CLIS):
        assert (row["state"], row["cause"], row["attempts"]) == ("valid", "overflow", 1)


def test_a_rate_limit_that_passes_ends_in_a_complete_matrix(stage):
    matrix_of_all(stage)
    stage.scenario["protocol"]["attempts"] = 1
    stage.replies(Reply(status=429))
    launch = stage.start("run")
    assert "rate limit" in next(line for line in launch.stdout if "Paused" in line)
    stage.replies(DONE)
    output = launch.communicate()[0]
    assert (launch.returncode, [row["state"] for row in stage.rows()]) == (0, ["valid"] * 4), output
