"""The lines that a launch's events print."""

from datetime import datetime

from trysquare.archive.records import RESULTS
from trysquare.launch import events
from trysquare.report.text import plain
from trysquare.wording import label, span

WAITING_FOR = {"rate_limit": "a rate limit", "usage_cap": "a usage cap", "outage": "an outage"}


def run_line(event: events.RunEnded, score: events.RunScored | None, width: int) -> str:
    passed = score.passed if score else None
    fields = [
        "!!" if event.ending != "finished" else {True: "ok", False: "no", None: "--"}[passed],
        plain(label(event.run)).ljust(width),
        {True: "passed", False: "failed", None: "      "}[passed],
        f"{event.duration:6.1f}s",
    ]
    if usage := event.usage:
        fields += [f"in {usage.prompt:>7,}", f"out {usage.output:>6,}"]
        fields += [f"turns {usage.turns}"] if usage.turns is not None else []
        fields += [f"retries {usage.retries}"]
    fields += [f"attempt {event.attempts}"] if event.attempts > 1 else []
    detail = " ".join(event.detail.split())[:300]
    if event.ending != "finished":
        fate = " (scored as it stands)" if event.ending in RESULTS else ""
        detail = f"{event.ending}{fate}: {detail}".rstrip(": ")
    return "  ".join(filter(None, [*fields, " ".join(score.detail.split()) if score else "", detail]))


def pause_line(event: events.Paused) -> str:
    until = datetime.fromtimestamp(event.until).astimezone()
    return (
        f"Paused for {WAITING_FOR[event.cause]} until {until:%a %H:%M:%S %Z} "
        f"({span(event.until - event.at)}), "
        f"when one run will try again: {' '.join(event.detail.split())[:200]}"
    )
