"""What a validator can answer, and the JSON in which it does."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any


class CannotJudge(Exception):
    """Raise it when a run can be scored on no metric."""


class ProbeTimeout(CannotJudge):
    """A probe did not end in time. Catch it if code that hangs should count against the run."""


class Unstarted(Exception):
    """This machine could not start a command, which says nothing about the run."""


class Metric:
    """A value with its reason."""

    def __init__(self, value: object, reason: str = "") -> None:
        self.value = value
        self.reason = reason

    @classmethod
    def unjudged(cls, why: str) -> Metric:
        """Return a metric with no answer, which is not the same as false."""
        return cls(None, why)

    @property
    def judged(self) -> bool:
        return self.value is not None

    def __bool__(self) -> bool:
        if self.value is None:
            raise CannotJudge(self.reason)
        return bool(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and (self.value, self.reason) == (other.value, other.reason)

    def __repr__(self) -> str:
        return f"Metric({self.value!r}, {self.reason!r})"


def payload(answers: Mapping[str, object]) -> dict[str, dict[str, Any]]:
    metrics = {
        name: answer if isinstance(answer, Metric) else Metric(answer) for name, answer in answers.items()
    }
    judged = {name: metric for name, metric in metrics.items() if metric.value is not None}
    return {
        "metrics": {name: metric.value for name, metric in judged.items()},
        "reasons": {name: metric.reason for name, metric in judged.items() if metric.reason},
        "unjudged": {name: metric.reason for name, metric in metrics.items() if name not in judged},
    }


def last_json(output: str) -> Any:
    """Return the JSON value that ends `output`, on one line or many, after any log lines."""
    text = output.rstrip()
    starts = [match.start() for match in re.finditer(r"(?m)^[\[{]", text)]
    for start in [text.rfind("\n") + 1, *starts[:-50:-1], 0]:
        try:
            return json.loads(text[start:])
        except (ValueError, RecursionError):
            continue
    raise ValueError("no JSON")
