"""What a validator can answer."""

from __future__ import annotations


class CannotJudge(Exception):
    """Raise it when a run can be scored on no metric. It then counts for neither side of any."""


class Metric:
    """A value with its reason."""

    def __init__(self, value: object, reason: str = "") -> None:
        self.value = value
        self.reason = reason

    @classmethod
    def unjudged(cls, why: str) -> Metric:
        """No answer for this metric, which is not the same as false."""
        return cls(None, why)

    def __bool__(self) -> bool:
        if self.value is None:
            raise CannotJudge(self.reason)
        return bool(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and (self.value, self.reason) == (other.value, other.reason)

    def __repr__(self) -> str:
        return f"Metric({self.value!r}, {self.reason!r})"
