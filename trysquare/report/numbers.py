"""Formats numbers for printing."""

import math
from collections.abc import Iterable

from trysquare.archive.records import Row, Usage
from trysquare.stats.gaps import Gap
from trysquare.stats.levels import CellScore


def fixed(value: float, places: int, sign: str = "") -> str:
    # Rounded first, so that 12.500000000000002 goes to the even side like the half that it is.
    text = f"{round(value, places + 9) + 0.0:{sign if value else ''},.{places}f}"
    return text.replace(",", " ")


def decimals(values: Iterable[float], whole: bool = False) -> int:
    """Return a column's decimal places: three digits, and more until different values read differently."""
    distinct = {float(f"{value:.12g}") for value in values}
    sizes = [abs(value) for value in distinct if value]
    if not sizes:
        return 0
    places = 0 if whole and min(sizes) >= 1 else max(0, 2 - math.floor(math.log10(min(sizes))))
    while not whole and places < 12 and len({round(value, places) for value in distinct}) < len(distinct):
        places += 1
    while places and all(round(value, places - 1) == round(value, places) for value in distinct):
        places -= 1
    return places


def number(value: float, whole: bool = False, sign: str = "") -> str:
    return fixed(value, decimals([value], whole), sign)


def score_text(score: CellScore | None, places: int) -> str:
    if not score:
        return "n/a"
    if score.passed is not None:
        return f"{score.passed}/{score.n}"
    return fixed(score.mean, places)


def difference(value: float, kind: str, whole: bool = False) -> str:
    """Write a gap without its unit, with enough digits that a small one does not read as none."""
    if kind == "ratio":
        return "\u00d7" + fixed(value, max(2, min(6, _first_digit(value - 1)), _first_digit(value) + 1))
    if kind == "rate":
        return fixed(100 * value, _first_digit(100 * value), "+")
    return number(value, whole, "+")


def gap_text(gap: Gap, whole: bool = False) -> str:
    return difference(gap.gap, gap.kind, whole) + (" pts" if gap.kind == "rate" else "")


def amount(value: float, kind: str) -> str:
    """Write a size on the criterion, such as a margin, with its unit."""
    return f"{number(100 * value)} pts" if kind == "rate" else number(value)


def interval_text(gap: Gap, whole: bool = False) -> str:
    if math.isinf(gap.high - gap.low):
        return "too few runs to say"
    return " to ".join(difference(bound, gap.kind, whole) for bound in (gap.low, gap.high))


def mark(gap: Gap) -> str:
    return "*" if gap.established else "o"


def chance(p: float) -> str:
    """Write a p rounded up, so that one above 0.05 does not read as 0.05."""
    return "<0.001" if p < 0.001 else f"{math.ceil(round(p * 1000, 6)) / 1000:.3f}"


def money(dollars: float) -> str:
    return f"${fixed(dollars, 2) if dollars >= 0.1 else number(dollars)}"


def spend(usage: Usage | None) -> str:
    if not usage:
        return "not reported"
    price = f", cost {number(usage.cost)}" if usage.cost else ""
    return f"{number(usage.prompt)} tokens in, {number(usage.output)} out{price}"


def dates(rows: Iterable[Row]) -> str:
    """Give the first and the last day on which these runs started, or nothing if none has a date."""
    days = sorted({row.started.date() for row in rows if row.started})
    return " to ".join(map(str, dict.fromkeys(days[:1] + days[-1:])))


def _first_digit(value: float) -> int:
    """Return the decimal place of the first digit that is not zero."""
    return max(0, -math.floor(round(math.log10(abs(value)), 9))) if value else 0
