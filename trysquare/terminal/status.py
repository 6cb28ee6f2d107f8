"""How far a matrix is and what it has cost, from its archive and the events of its launch."""

import sys
import time
from collections import Counter
from collections.abc import Iterator

from trysquare.archive.folder import Archive
from trysquare.archive.records import Row, total
from trysquare.launch.events import CallEnded, CallStarted, LaunchEnded, Paused, Resumed, follow_events
from trysquare.terminal.event_lines import pause_line
from trysquare.terminal.scenario import changed_lines
from trysquare.terminal.screen import Screen
from trysquare.wording import counted, shown

_COLUMNS = ("valid", "running", "unscored", "validator_failed", "empty", "missing")
_LOOKS_EVERY = 0.25


def watch(archive: Archive) -> None:
    """Show what the archive's launch shows from now on, until no launch holds the archive."""
    screen, since, free = Screen(), time.time(), 0 if archive.is_locked() else 4
    screen.on_closed = sys.exit
    # Between two passes of `--until-complete`, the archive is free for a moment.
    while free < 4:
        try:
            for events in follow_events(archive.events_file):
                for event in events:
                    screen.show(event, is_news=event.at >= since)
                time.sleep(_LOOKS_EVERY)
        finally:
            screen.show(LaunchEnded(), is_news=False)
        time.sleep(_LOOKS_EVERY)
        free = 0 if archive.is_locked() else free + 1


def status_lines(archive: Archive, rows: list[Row], changed: dict[str, list[str]]) -> Iterator[str]:
    """`changed` gives, by cell, the inputs that were edited since its runs."""
    is_running, in_flight, pause = archive.is_locked(), set(), None
    for event in next(follow_events(archive.events_file), []):
        match event:
            case CallStarted(run, ""):
                in_flight.add(run.id)
            case CallEnded(run, ""):
                in_flight.discard(run.id)
            case Paused() | Resumed():
                pause = event
    # A run is recorded just before its call ends.
    in_flight -= {row.id for row in rows if row.state != "missing"}
    counts: Counter[tuple[str, str]] = Counter(
        (r.cell, "running" if r.id in in_flight else r.state) for r in rows
    )
    columns = [state for state in _COLUMNS if state == "valid" or any(s == state for _, s in counts)]
    cells, valid = list(dict.fromkeys(row.cell for row in rows)), sum(row.state == "valid" for row in rows)
    width = max(map(len, ["cell", *cells]))
    phase = (
        "running"
        if is_running
        else "CHANGED"
        if changed
        else "complete"
        if valid == len(rows)
        else "incomplete"
    )
    yield f"{shown(archive.folder)}: {phase}, {valid} of {counted(len(rows), 'run')} valid"
    yield from changed_lines(changed)
    if isinstance(pause, Paused):
        yield pause_line(pause)
    yield "\n" + "  ".join(["cell".ljust(width), *columns])
    for cell in cells:
        yield "  ".join(
            [cell.ljust(width), *(str(counts[cell, state]).rjust(len(state)) for state in columns)]
        )
    attempts = (attempt for entry in archive.runs.values() for attempt in entry.failures)
    failures = [attempt for attempt in attempts if not (attempt.scratch and is_running)]
    paid = [row.usage for row in rows if row.state not in ("empty", "missing")]
    if spent := total([*paid, *(attempt.usage for attempt in failures)]):
        cost = f", ${spent.cost:,.2f}" if spent.cost else ""
        yield f"\nAgents have used {spent.tokens:,} tokens{cost}, failed attempts included."
    if endings := Counter(attempt.ending for attempt in failures):
        yield "Failed attempts: " + ", ".join(
            f"{number} {ending}" for ending, number in endings.most_common()
        )
