"""Tells from the words of a provider's error why a request failed, and when it is worth sending again."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Literal

from trysquare.agents.base import Reading
from trysquare.archive.records import Cause


def _any(*patterns: str) -> str:
    """Join patterns into one. It stays text, so that only a launch that meets an error compiles it."""
    return "(?is)" + "|".join(patterns)


_STATUS = _any(r"(?<![\w.,/-])(?<!\w:)(4[0-2]\d|5\d\d)(?![\w-]|[.,]\d| (?:\w+ )?tokens| ms\b)")
_LASTING = _any(
    r"insufficient.(quota|credit|balance|funds)|credit balance|certificate",
    # These words mean a lack of money, unless the message goes on to say when the limit ends.
    r"^(?!.*(retry in|retryDelay|resource_exhausted|resets)).*(and billing|out of credits|spend.(limit|cap))",
)
_USAGE_CAP = _any(r"(?<!not your )usage.?limit|hit your (?!rate)[\w -]{0,20}limit|(hour|ly) limit reached")
_RATE_LIMIT = _any(r"rate.?limit|too many requests|throttl|resource.exhausted|tokens per (min|day)")
_OVERFLOW = _any(
    r"(prompt|input).(is.)?too.long|request.too.large|reduce the length of the messages|compact is thrashing",
    r"context.?(length|window|size|limit)?.?(has been |is )?(exceed|overflow)|range of input length",
    r"(exceed|greater than|longer than|reached|out of room in|overflows)[^.]{0,40}context.(len|win|size|lim)",
    r"(input|prompt) (token count|length|tokens)[^.]{0,30}exceed|exceeded model token limit",
    r"max\w* (context|prompt|model) len",
)
_REFUSAL = _any(
    r"\brefusal\b|invalid_prompt|content.?filter(?!_results|_error)|prohibited_content|guardrail_intervened",
    r"(content|content management|usage|cyber|bio).?polic(y|ies)|stopped with: (safety|sensitive)",
)
_OUTAGE = _any(
    r"overloaded|high demand|at capacity|(server|internal|network).?error|\"api_error|bad gateway|no answer",
    r"(service|temporarily).?unavailable|timed out|(request|gateway|connect|idle).?time.?out|timeout.?error",
    r"connection.?(was )?(error|failed|refused|reset|closed|lost|aborted)|(cannot|unable to) connect",
    r"\bE(CONN\w+|TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN)\b|socket hang up|fetch failed|error sending request",
    r"\bterminated\b|stream (was )?(disconnected|ended|closed|interrupted)|reconnecting",
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?) ?(ms|mil|m(?!o)|[shd])[a-z]*"
_DELAY = _any(
    rf"(?:(?:try again|retry|resets?) (?:in|after)|retryDelay|server requested)\W+((?:{_SPAN}\W*)+)"
)
_CLOCK = _any(
    r"(?:try again|resets?)(?: at)? (?:([a-z]{3})\w* (\d+)\w*,?(?: (\d{4}),?)?(?: at)? )?"
    r"(\d+)(?::(\d\d))?\s?([ap]m)(?: \(([\w/+-]+)\))?"
)


def record_failure(
    reading: Reading, message: str, at: float, clues: str = "", zone: tzinfo | None = None
) -> None:
    """Set the ending, cause, detail and time to retry that follow from an error given at the time `at`.

    `clues` is what else the agent told of it, the HTTP status first. `zone` is that of the agent's clock.
    """
    # Some servers go on to quote the request, which may hold any word.
    text = f"{clues[:1000]} {message[:1000]}"
    kind = "refusal" if clues.strip() == "refusal" else _kind(text)
    # An overflow is no result when it was the provider that kept the agent from compacting.
    compaction = re.split("(?:compaction|recovery) failed", text, maxsplit=1)[1:]
    if compaction and (obstacle := _kind(compaction[0])) not in (None, "refusal"):
        kind = obstacle
    reading.cause, reading.retry_at = None if kind == "lasting" else kind, None
    if kind == "overflow":
        reading.ending, reading.detail = "limit", f"the context overflowed: {message[:1000]}"
    elif kind == "refusal":
        reading.ending, reading.detail = "finished", f"the model refused: {message[:1000]}"
    else:
        reading.ending, reading.detail = "provider_error", message[:1000]
        if reading.cause:
            reading.retry_at = max(_exact_times(text, at), default=None) or _clock_time(text, at, zone)


def _kind(text: str) -> Cause | Literal["lasting"] | None:
    """Return the cause of an error, or `lasting` for a fault of the account or the set-up."""
    found = re.search(_STATUS, text)
    status = int(found[1]) if found else 400 if "invalid_request" in text else None
    if status in (401, 402, 403, 404, 407) or re.search(_LASTING, text):
        return "lasting"
    if status != 400 and re.search(_USAGE_CAP, text):
        return "usage_cap"
    if status == 429 or re.search(_RATE_LIMIT, text):
        return "rate_limit"
    if status == 413 or re.search(_OVERFLOW, text):
        return "overflow"
    if re.search(_REFUSAL, text):
        return "refusal"
    return "outage" if (status >= 500 or status == 408 if status else re.search(_OUTAGE, text)) else None


def _exact_times(text: str, at: float) -> Iterator[float]:
    """Yield each time to retry that the text gives as a delay, a timestamp or a date with its zone."""
    from email.utils import parsedate_to_datetime

    text = text.lower()
    for epoch in re.findall(r"(?:resets_?at\W+|limit reached\|)(\d{10})\b", text):
        yield float(epoch)
    for unit, delay in re.findall(
        r"(?:retry[-_]after(-ms)?|resets_in_seconds)\W+(\d+(?:\.\d+)?)\b(?!-)", text
    ):
        yield at + float(delay) / (1000 if unit else 1)
    for spans in re.finditer(_DELAY, text):
        yield at + sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, spans[1]))
    for date in re.findall(r"retry-after\W+(\w+, \d+ \w+ [\d :]+ gmt)", text):
        with suppress(ValueError):
            yield parsedate_to_datetime(date).timestamp()
    for date in re.findall(r"(?:again|resets?).at\W+(\d{4}-[\d:.t -]+(?:z|[+-]\d\d:\d\d))", text):
        with suppress(ValueError):
            yield datetime.fromisoformat(date.upper()).timestamp()


def _clock_time(text: str, at: float, zone: tzinfo | None) -> float | None:
    """Return the end of the minute that words such as "resets 5:29pm" name, if their zone is known."""
    from zoneinfo import ZoneInfo

    with suppress(ValueError, LookupError, OSError):
        if (found := re.search(_CLOCK, text)) and (zone := ZoneInfo(found[7]) if found[7] else zone):
            month, day, year, hour, minute, half, _ = found.groups()
            now = datetime.fromtimestamp(at, zone)
            hours = int(hour) % 12 + 12 * (half.lower() == "pm")
            named = now.replace(hour=hours, minute=int(minute or 0), second=0, microsecond=0)
            if month:
                number = "janfebmaraprmayjunjulaugsepoctnovdec".index(month.lower()) // 3 + 1
                named = named.replace(int(year or now.year + (number < now.month)), number, int(day))
            elif named < now - timedelta(minutes=5):
                named += timedelta(days=1)
            return named.timestamp() + 60
    return None
