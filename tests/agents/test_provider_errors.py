"""Reading a provider's error from its words. The messages are made up in the style of various servers."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from trysquare.agents.base import Reading
from trysquare.agents.provider_errors import record_failure

NOW = datetime(2030, 12, 30, 22, 0, tzinfo=UTC).timestamp()
MESSAGES = {
    ("limit", "overflow"): [
        "400 prompt is too long: 204290 tokens > 200000 maximum",
        '400: {"code":"context_length_exceeded"}',
        "Unhandled stop reason: model_context_window_exceeded",
        "400 request (9000 tokens) exceeds the available context size (8192 tokens)",
        "500 Context size has been exceeded.",
        "This model's maximum context length is 4096 tokens, and you asked for 4,429 tokens.",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "prompt too long; exceeded max context length by 403 tokens",
        "the input length exceeds the context length",
        "Trying to keep the first 9000 tokens when context overflows.",
        "The number of tokens to keep is greater than the context length",
        "400 INVALID_ARGUMENT: The input token count (2000000) exceeds the maximum number of tokens allowed",
        "ValidationException: Input is too long for requested model.",
        "litellm.ContextWindowExceededError: litellm.BadRequestError",
        "400 input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
        "413 Request Entity Too Large",
        "Prompt is too long · automatic compaction failed: the summary was empty",
    ],
    ("finished", "refusal"): [
        "Provider finish_reason: content_filter",
        '400 {"code": "invalid_prompt"}',
        "400 Invalid prompt: it may break our usage policy.",
        "litellm.ContentPolicyViolationError",
        "Provider stopped with: SAFETY",
    ],
    ("provider_error", "rate_limit"): [
        "429",
        "429 Request too large on tokens per min (TPM): Limit 30000, Requested 50000",
        "413 rate_limit_exceeded: reduce the length of the messages",
        "ThrottlingException: Too many tokens, please wait.",
        "Server is limiting requests (not your usage limit): 429",
        "Rate limit reached. Add a payment method at example.org/account/billing.",
        "429 You exceeded your quota, check your plan and billing details. Please retry in 3s.",
        "400 Prompt is too long · automatic compaction failed: API Error: 429",
    ],
    ("provider_error", "usage_cap"): [
        '429 {"type":"usage_limit_reached"}',
        "You've hit your weekly limit",
        "5-hour limit reached",
        "You've hit your monthly spend limit · your session resets 3pm (UTC)",
    ],
    ("provider_error", "outage"): [
        "503",
        "API Error: 529 Overloaded",
        "unexpected status 502 Bad Gateway, url: http://127.0.0.1:401/responses",
        "408 Request Timeout",
        "Connection refused",
        "read ECONNRESET",
        "Request timed out.",
        "stream disconnected before completion",
    ],
    ("provider_error", None): [
        "401 bad key",
        "403 This breaks our usage policy, so your account is closed.",
        "404 no such model",
        "402 Insufficient credits",
        '429 {"code":"insufficient_quota"}. Try again in 5s.',
        "Quota exceeded. Check your plan and billing details.",
        "400 Your credit balance is too low.",
        "400 max_tokens: 500 is not allowed",
        '{"type": "invalid_request_error", "message": "the tool timed out has no schema"}',
        "Connection error: self-signed certificate",
        "Prompt is too long · automatic compaction failed: API Error: 401",
        "400 this request is invalid: " + "x" * 1000 + " content filter",
        "something else",
    ],
}


def failure(message, **more):
    reading = Reading("crashed")
    record_failure(reading, message, NOW, **more)
    return reading


@pytest.fixture(params=["UTC0", "<+13>-13", "<-08>8"])
def any_time_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("message", "expected"),
    [pytest.param(text, expected, id=text[:40]) for expected, texts in MESSAGES.items() for text in texts],
)
def test_the_words_of_an_error_give_its_ending_and_cause(message, expected):
    reading = failure(message)
    assert (reading.ending, reading.cause) == expected
    assert message[:100] in reading.detail
    assert reading.cause or reading.retry_at is None


def test_a_refusal_stop_is_one_whatever_its_explanation_mentions():
    assert failure("I will not help to evade a rate limit or a 403.", clues="refusal").cause == "refusal"


@pytest.mark.usefixtures("any_time_zone")
@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Retry-After: 3600", 3600),
        ("retry-after-ms 1500", 1.5),
        ("Retry-After: Mon, 30 Dec 2030 22:10:00 GMT", 600),
        (f'"resets_at": {NOW + 99:.0f}, retry-after: 0', 99),
        (f"usage limit reached|{NOW + 99:.0f}", 99),
        ('"resets_in_seconds": 77', 77),
        ('"retryDelay": "34s"', 34),
        ("Please try again in 1m20.5s.", 80.5),
        ("Please try again in 250ms.", 0.25),
        ("Try again in ~5 min.", 300),
        ("try again in 2 days 3 hours 1 minute", 183_660),
        ("Please retry after 20 seconds.", 20),
        ("Server requested 90s retry delay (max: 60s).", 90),
        ("It resets at 2030-12-31T01:00:00+02:00.", 3600),
        # A time of day counts to the end of its minute.
        ("resets 11:30pm (UTC)", 5400 + 60),
        ("resets 12am (UTC)", 7200 + 60),
        ("resets 10pm (UTC)", 60),
        ("resets 8am (Asia/Tokyo)", 3600 + 60),
        ("resets Jan 2, 10pm (UTC)", 3 * 86_400 + 60),
        ("resets 8am (Nowhere/Known)", None),
        ("try again at 5:29 AM.", None),
        ("try again in 2 months", None),
        ("try again later", None),
    ],
)
def test_the_time_to_retry_is_counted_from_the_error_and_not_from_its_reading(words, seconds):
    assert failure(f"429 {words}").retry_at == (seconds and NOW + seconds)


@pytest.mark.usefixtures("any_time_zone")
@pytest.mark.parametrize(("words", "hours"), [("6:00 PM", 1), ("1:00 AM", 8), ("Jan 1st, 2031 5:00 PM", 48)])
def test_a_time_of_day_without_a_zone_is_by_the_agents_clock(words, hours):
    reading = failure(f"Usage limit: try again at {words}.", zone=timezone(timedelta(hours=-5)))
    assert reading.retry_at == NOW + hours * 3600 + 60
