"""Turns the runs of a matrix into columns, and those into a pandas table for whoever asks for one."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from trysquare.archive.records import Row

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = dict[str, NDArray[Any]]
Kind = Literal["rate", "median"]

_ROW = ("id", "cell", "task", "repetition", "state", "ending", "detail", "attempts")
_USAGE = {
    "in": "prompt",
    "out": "output",
    "turns": "turns",
    "cost": "cost",
    "cache_read": "cache_read",
    "cache_write": "cache_write",
    "retries": "retries",
}


def column(metric: str) -> str:
    """Return a metric's column: its own name, unless the table already uses that."""
    taken = metric in (*_ROW, *_USAGE, "duration", "started") or metric.startswith("metrics.")
    return f"metrics.{metric}" if taken else metric


def metric_names(rows: Sequence[Row], declared: Iterable[str] = ()) -> list[str]:
    return list(dict.fromkeys([*declared, *(metric for row in rows for metric in row.metrics)]))


def columns(rows: Sequence[Row]) -> Columns:
    """Return which run each row is, and what it took. What was not reported is NaN, never zero."""
    found: Columns = {
        field: np.array([getattr(row, field) for row in rows], object)
        for field in ("id", "cell", "task", "ending")
    }
    found["duration"] = np.array([row.duration for row in rows], float)
    for name, field in _USAGE.items():
        found[name] = np.array([row.usage and getattr(row.usage, field) for row in rows], float)
    # A provider with no price list reports zero. Cells may differ in provider, so each is judged alone.
    priced = set(found["cell"][found["cost"] > 0])
    found["cost"][[row.cell not in priced for row in rows]] = np.nan
    return found


def kind(values: Sequence[Any]) -> Kind | None:
    """Say whether a metric's values are all booleans or all numbers, leaving aside the unjudged."""
    types = set(map(type, values)) - {type(None)}
    if types == {bool}:
        return "rate"
    numeric = types and types <= {int, float} and all(v is None or math.isfinite(v) for v in values)
    return "median" if numeric else None


def frame(rows: Sequence[Row]) -> "DataFrame":
    """Return a line for each run. What was not reported or not judged is missing, never zero or false."""
    import pandas as pd  # Importing it takes longer than a whole report, which therefore does without.

    found: dict[str, Any] = {field: [getattr(row, field) for row in rows] for field in _ROW}
    found["started"] = pd.to_datetime(pd.Series([row.started for row in rows], dtype=object), utc=True)
    found |= {name: values for name, values in columns(rows).items() if name not in _ROW}
    for metric in metric_names(rows):
        values = [row.metrics.get(metric) for row in rows]
        dtype = {"rate": "boolean", "median": "float64", None: "object"}[kind(values)]
        found[column(metric)] = pd.Series(values, dtype=dtype)
    return pd.DataFrame(found)
