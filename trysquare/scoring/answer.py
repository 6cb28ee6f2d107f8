"""From what a validator printed to a score, refusing whatever could become a wrong number."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from trysquare.spec.model import Verdict

Kind = Literal["true or false", "a number", "neither"]
Answer = tuple[dict[str, Any], dict[str, str]]
"""Metrics and reasons. An unjudged metric is None."""


class BadAnswer(Exception):
    """The validator gave no usable answer on this run."""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(cause)
        self.output = output


def kind(value: object) -> Kind:
    if isinstance(value, bool):
        return "true or false"
    return "a number" if isinstance(value, int | float) else "neither"


def allowed_kinds(verdict: Verdict, metric: str) -> tuple[Kind, ...]:
    if metric in verdict.validity:
        return ("true or false",)
    if metric == verdict.criterion or metric in verdict.also:
        return ("true or false", "a number")
    return ("true or false", "a number", "neither")


def read_answer(payload: object, declared: Sequence[str]) -> Answer:
    """Only the declared metrics are taken: any other may be another validator's."""
    parts = (
        [payload.get(key) or {} for key in ("metrics", "reasons", "unjudged")]
        if isinstance(payload, dict)
        else []
    )
    if not parts or not all(isinstance(part, dict) for part in parts):
        raise BadAnswer('its answer is not of the form {"metrics": {...}, "reasons": {...}}')
    values, reasons, unjudged = parts
    if absent := [name for name in declared if name not in values and name not in unjudged]:
        raise BadAnswer(f"it gave no value for {', '.join(map(repr, absent))}")
    metrics = {name: None if name in unjudged else values[name] for name in declared}
    for name, value in metrics.items():
        try:
            json.dumps(value, allow_nan=False)
            if kind(value) == "a number":
                float(value)  # type: ignore[arg-type]
        except (ValueError, OverflowError):
            raise BadAnswer(f"{name!r} is {str(value)[:40]}, and a number must be finite") from None
    said = reasons | unjudged
    return metrics, {name: str(said[name]) for name in declared if said.get(name)}
