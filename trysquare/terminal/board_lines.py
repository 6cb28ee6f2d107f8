"""Lays a board out in the room that a terminal has."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from trysquare.launch.events import Paused, Spend, Tally
from trysquare.report.text import plain, width
from trysquare.terminal.board import WAITING, Board
from trysquare.terminal.event_lines import WAITING_FOR
from trysquare.wording import label

_SHORTEST_NAME = 12
_GAP = "    "


def board_lines(board: Board, now: float, columns: int, rows: int) -> list[str]:
    """Return at most `rows` lines, none wider than `columns`. What does not fit is summed up in a line."""
    head = _wrapped(_headline(board, now), columns)
    head += _wrapped(_pause(board.pause, now), columns) if board.pause else []
    room, cells = rows - len(head), board.plan.cells
    table = _cells(cells, columns, room - max(1, min(board.plan.concurrency + 1, room // 3)))
    running = _running(board, now, columns, max(1, room - len(table)))
    lines = [*head, *table, *running]
    if len(lines) + 3 <= rows:
        lines = ["", *head, "", *table, *[""] * bool(running), *running]
    return [clipped(line, columns) for line in lines[:rows]]


def _headline(board: Board, now: float) -> list[str]:
    parts = [
        f"measuring {board.ended}/{board.total}" if board.total else "judging",
        _clock(now - board.began),
    ]
    if (left := board.seconds_left(now)) is not None:
        parts += [time_left(left) + (", or less" if board.plan.may_stop_early else "")]
    if agents := _amount(_sum(board.plan.cells.values()).spend):
        parts += [f"agents {agents}"]
    if judges := _amount(board.plan.judges):
        parts += [f"judges {judges}"]
    return parts + ([f"{len(board.without_result)} without a result"] if board.without_result else [])


def _pause(pause: Paused, now: float) -> list[str]:
    until, cause = datetime.fromtimestamp(pause.until), f"paused for {WAITING_FOR[pause.cause]}"
    if now >= pause.until:
        return [cause, "one run is trying again"]
    return [cause, f"until {until:%a %H:%M:%S}", f"{_clock(pause.until - now)} to go"]


def _cells(cells: dict[str, Tally], columns: int, rows: int) -> list[str]:
    """Return the cells in one table, or in several side by side if the terminal is short and wide enough."""
    if rows < 2:
        return []
    header, body = ["cell", "runs", "passed", "spent"], [_row(name, tally) for name, tally in cells.items()]
    figures = sum(2 + max(len(row[n]) for row in (header, *body)) for n in (1, 2, 3))
    name = min(_SHORTEST_NAME, max(width(row[0]) for row in (header, *body)))
    fit = max(1, (columns + len(_GAP)) // (name + figures + len(_GAP)))
    tables = min(fit, math.ceil(len(body) / (rows - 1)))
    if len(body) > (most := tables * (rows - 1)):
        rest = list(cells.values())[most - 1 :]
        body[most - 1 :] = [_row(f"{len(rest)} more", _sum(rest))]
    length, room = math.ceil(len(body) / tables), (columns + len(_GAP)) // tables - len(_GAP)
    top, *lines = _aligned([header, *body], room, "<>>>")
    return [
        _GAP.join([top] * math.ceil(len(lines) / length)),
        *(_GAP.join(lines[n::length]) for n in range(length)),
    ]


def _row(name: str, tally: Tally) -> list[str]:
    judged = tally.passed + tally.failed
    passes = f"{tally.passed}/{judged}" if judged else "-"
    return [plain(name), f"{tally.measured}/{tally.runs}", passes, _amount(tally.spend) or "-"]


def _running(board: Board, now: float, columns: int, rows: int) -> list[str]:
    """Return the runs in flight, those that have been longest in their phase first."""
    order = sorted(board.running.items(), key=lambda item: (item[1].phase == WAITING, item[1].since))
    shown = order if len(order) <= rows else order[: rows - 1]
    table = [[plain(label(run)), phase, _clock(now - since)] for run, (phase, since) in shown]
    rest = Counter(WAITING if phase == WAITING else "running" for _, (phase, _) in order[len(shown) :])
    more = [("and " if shown else "") + ", ".join(f"{n} {what}" for what, n in rest.items())] if rest else []
    return [*_aligned(table, columns, "<<>"), *more]


def _aligned(table: Sequence[Sequence[str]], columns: int, sides: str) -> list[str]:
    """Return the rows with their fields aligned. Only the first field gives way to a narrow terminal."""
    widths = [max((width(row[n]) for row in table), default=0) for n in range(len(sides))]
    widths[0] = min(widths[0], max(6, columns - sum(2 + other for other in widths[1:])))
    lines = []
    for name, *figures in table:
        name = _shortened(name, widths[0])
        fields = (
            f"{text:{side}{room}}" for text, side, room in zip(figures, sides[1:], widths[1:], strict=True)
        )
        lines.append("  ".join([name + " " * (widths[0] - width(name)), *fields]))
    return lines


def _wrapped(parts: list[str], columns: int) -> list[str]:
    lines = parts[:1]
    for part in parts[1:]:
        joined = f"{lines[-1]}   {part}"
        lines[-1:] = [joined] if len(joined) <= columns else [lines[-1], part]
    return lines


def _shortened(name: str, columns: int) -> str:
    """Cut the middle out, since the names of a grid's cells and of runs differ at their ends."""
    if width(name) <= columns:
        return name
    start = clipped(name, (columns - 1) // 2)
    return f"{start}…{clipped(name[::-1], columns - 1 - width(start))[::-1]}"


def clipped(text: str, columns: int) -> str:
    while text and (excess := width(text) - columns) > 0:
        text = text[: -math.ceil(excess / 2)]
    return text


def _sum(tallies: Iterable[Tally]) -> Tally:
    whole = Tally()
    for tally in tallies:
        whole.runs += tally.runs
        whole.measured += tally.measured
        whole.passed += tally.passed
        whole.failed += tally.failed
        whole.spend.add(tally.spend)
    return whole


def _amount(spend: Spend) -> str:
    """Return the money, or the tokens if some of them have no price."""
    if spend.cost:
        return f"${spend.cost:,.2f}" if spend.cost >= 0.01 else "<$0.01"
    for size, unit in ((10**6, "M"), (10**3, "k")):
        if spend.tokens >= size:
            return f"{spend.tokens / size:,.1f}{unit} tok"
    return f"{spend.tokens} tok" if spend.tokens else ""


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def time_left(seconds: float) -> str:
    if seconds < 90:
        return f"about {5 * max(1, math.ceil(seconds / 5))} s left"
    return f"about {seconds / 60:.0f} min left" if seconds < 5400 else f"about {seconds / 3600:,.1f} h left"
