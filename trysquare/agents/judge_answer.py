"""Defines and parses a judge's structured answer."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct


class _Answer(Struct):
    metrics: dict[str, bool | int | float]
    reasons: dict[str, str] = {}


def schema(metrics: Sequence[str]) -> dict[str, Any]:
    """Return the answer's JSON schema. Reasons come first, so that the model weighs the case first."""
    value = {"anyOf": [{"type": "boolean"}, {"type": "number"}]}
    reasons = _closed(dict.fromkeys(metrics, {"type": "string"}))  # noqa: RUF024 - never changed
    return _closed({"reasons": reasons, "metrics": _closed(dict.fromkeys(metrics, value))})


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def parse(value: object) -> dict[str, Any] | None:
    """Return the answer in JSON text or its value, or None. Not every agent checks it against the schema."""
    try:
        answer = msgspec.convert(msgspec.json.decode(value) if isinstance(value, str) else value, _Answer)
    except msgspec.DecodeError:
        return None
    return msgspec.structs.asdict(answer)
