"""Lays out an axis in percent of a chart's size, so that the chart is drawn at any width."""

import math
from collections.abc import Iterable


class Scale:
    """A scale turns values into percent of an axis's length, and has round ticks."""

    def __init__(self, values: Iterable[float], log: bool = False) -> None:
        self._warp = math.log2 if log else float
        warped = [self._warp(value) for value in values]
        self._low, self._high = min(warped), max(warped)
        if math.isclose(self._low, self._high, rel_tol=1e-6, abs_tol=1e-12):
            self._high += max(1, abs(self._high))
        span = self._high - self._low
        if log and span > 2:
            step = math.ceil(span / 4)
            self.ticks = [2.0**power for power in _multiples(self._low, self._high, step)]
        else:
            low, high = (2**self._low, 2**self._high) if log else (self._low, self._high)
            unit = 10 ** math.floor(math.log10((high - low) / 4.5))
            step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 4.5)
            self.ticks = _multiples(low, high, step)

    def __call__(self, value: float) -> float:
        return round(5 + 90 * (self._warp(value) - self._low) / (self._high - self._low), 1)

    def labelled(self, prefix: str = "", factor: float = 1, suffix: str = "") -> list[tuple[float, str]]:
        ticks = [(self(tick), prefix + _short(tick * factor) + suffix) for tick in self.ticks]
        # On a phone, an axis has room for about this many characters.
        crowded = len(ticks) > 2 and sum(len(text) + 1 for _, text in ticks) > 22
        origin = min(range(len(ticks)), key=lambda n: abs(self._warp(self.ticks[n])))
        return ticks[origin % 2 :: 2] if crowded else ticks


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [step * n for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _short(value: float) -> str:
    size, suffix = next(((s, letter) for s, letter in ((1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, ""))
    return f"{value / size:.7g}{suffix}"
