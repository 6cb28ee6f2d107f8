"""Turns the runs of a matrix into a pandas table."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from trysquare.archive.records import Row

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


def frame(rows: Sequence[Row]) -> pd.DataFrame:
    """Return a line for each run. What was not reported or not judged is missing, never zero or false."""
    columns: dict[str, Any] = {field: [getattr(row, field) for row in rows] for field in _ROW}
    columns["started"] = pd.to_datetime(pd.Series([row.started for row in rows], dtype=object), utc=True)
    columns["duration"] = pd.Series([row.duration for row in rows], dtype=float)
    for name, field in _USAGE.items():
        columns[name] = pd.Series([row.usage and getattr(row.usage, field) for row in rows], dtype=float)
    for metric in metric_names(rows):
        columns[column(metric)] = _typed([row.metrics.get(metric) for row in rows])
    runs = pd.DataFrame(columns)
    # A provider with no price list reports zero. Cells may differ in provider, so each is judged alone.
    runs["cost"] = runs["cost"].where((runs["cost"] > 0).groupby(runs["cell"]).transform("any").astype(bool))
    return runs


def _typed(values: list[Any]) -> "pd.Series[Any]":
    kinds = {type(value) for value in values if value is not None}
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean")
    if kinds and kinds <= {int, float} and all(value is None or math.isfinite(value) for value in values):
        return pd.Series(values, dtype=float)
    return pd.Series(values, dtype=object)
