"""Writes a page for each run, with its metrics, its diff and its transcript."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from trysquare.archive.files import write
from trysquare.archive.folder import Archive
from trysquare.archive.records import Event, Measures, Row
from trysquare.archive.run_folder import RunFolder
from trysquare.report import numbers, stamp
from trysquare.report.analysis import task_titles
from trysquare.report.templating import fill
from trysquare.report.text import run_label, shortened
from trysquare.spec.model import Digest, Experiment

_DIFF_BYTES, _DIFF_LINES, _LINE = 200_000, 1500, 500
_EVENTS, _EVENT_TEXT = 200, 3000


class Excerpt(NamedTuple):
    parts: list[tuple[str, str, str]]
    """Each part has a style, a heading and a text."""
    cut: bool
    link: str


def write_pages(experiment: Experiment, measures: Measures, archive: Archive, made_from: Digest) -> None:
    shutil.rmtree(archive.pages, ignore_errors=True)
    archive.pages.mkdir()
    titles = task_titles(experiment)
    for row, name in zip(measures.rows, stamp.page_names(measures), strict=True):
        if name:
            # A plain write: the stamp below is what says that the pages are whole.
            (archive.pages / name).write_bytes(_page(experiment.title, run_label(row, titles), row, archive))
    write(archive.pages / stamp.PAGES_STAMP, made_from.encode())


def link(target: Path, start: Path) -> str:
    inside = str(target).removeprefix(f"{start}{os.sep}")  # relpath is slow over thousands of runs.
    return quote(inside if inside != str(target) else os.path.relpath(target, start))


def _page(title: str, label: str, row: Row, archive: Archive) -> bytes:
    entry = archive.runs.get(row.id)
    paid = entry if entry and entry.result else None
    facts = {"state": row.state, "ending": row.ending, "detail": row.detail, "attempts": row.attempts}
    if row.duration is not None:
        facts["duration"] = f"{numbers.number(row.duration)} s"
    if row.usage:
        facts |= {"spend": numbers.spend(row.usage), "turns": row.usage.turns, "retries": row.usage.retries}
    return fill(
        "run.html",
        title=title,
        heading=f"{row.cell} · {label}",
        run=row.id,
        facts={name: value for name, value in facts.items() if value},
        metrics=[
            (name, "unjudged" if value is None else _shown(value), _shown(row.reasons.get(name, "")))
            for name, value in row.metrics.items()
        ],
        failures=[(a, numbers.spend(a.usage)) for a in entry.failures] if entry else [],
        diff=diff_excerpt(paid, archive) if paid else None,
        transcript=_transcript(paid, archive) if paid else None,
    )


def diff_excerpt(entry: RunFolder, archive: Archive) -> Excerpt:
    with entry.patch.open("rb") as file:
        data = file.read(_DIFF_BYTES + 1)
    text = data[:_DIFF_BYTES].decode(errors="replace")
    lines = text.removesuffix("\n").split("\n") if text else []
    parts, in_hunk = [], False
    for line in lines[:_DIFF_LINES]:
        # Within a hunk, "--- x" is a removed line and not a file's name.
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff --git "))
        style = {"+": "added", "-": "removed", "@": "hunk"}.get(line[:1], "") if in_hunk else "file"
        parts.append((style, "", shortened(line.removesuffix("\r"), _LINE)))
    cut = len(data) > _DIFF_BYTES or len(lines) > _DIFF_LINES or any(len(line) > _LINE for line in lines)
    return Excerpt(parts, cut, link(entry.patch, archive.pages))


def _transcript(entry: RunFolder, archive: Archive) -> Excerpt:
    events = entry.transcript().events
    parts = [_event(event) for event in events[:_EVENTS]]
    if left_out := events[_EVENTS:]:
        # How a run ended matters more than its middle.
        parts[-1:] = [("gap", f"{len(left_out)} entries left out", ""), _event(left_out[-1])]
    cut = bool(left_out) or any(len(text) > _EVENT_TEXT for *_, text in parts)
    parts = [(style, heading, shortened(text, _EVENT_TEXT)) for style, heading, text in parts]
    return Excerpt(parts, cut, link(entry.session / "transcript.json", archive.pages))


def _event(event: Event) -> tuple[str, str, str]:
    if event.kind != "tool":
        return event.kind, event.kind, event.text
    arguments = "".join(f"{name}: {_shown(value)}\n" for name, value in event.arguments.items())
    heading = f"tool: {event.name}{' (failed)' if event.failed else ''}"
    return "tool error" if event.failed else "tool", heading, f"{arguments}→ {event.text}"


def _shown(value: object) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return shortened(text, 2 * _EVENT_TEXT)
