"""A limit on what one launch spends."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from statistics import fmean

from trysquare.archive.records import Usage
from trysquare.spec.model import Run


class Budget:
    """Admits a whole round of cells or none of it, so that the launch stops with the cells level."""

    def __init__(self, limit: float, *, in_money: bool) -> None:
        self._limit = limit
        self._in_money = in_money
        self._spent = 0.0
        self._unpriced = False
        self._prices: dict[str, list[float]] = defaultdict(list)
        """What a run has cost, with its failed attempts and its judges, by cell."""
        self._promised: dict[Run, float] = {}
        """The unfinished runs of the admitted rounds, with what each has spent so far."""
        self._flying: set[Run] = set()
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return self._shown(self._limit)

    def forget(self) -> None:
        """Before each pass, which learns the archive anew. What was spent stays spent."""
        self._prices.clear()
        self._promised.clear()

    def learn(self, run: Run, usages: Iterable[Usage | None]) -> None:
        """From an archived run, which costs this launch nothing."""
        # One with no price teaches nothing. It must not bar the launch: it may only have been cut short.
        known = [usage for usage in usages if usage]
        if known and not any(map(self._lacks_price, known)):
            self._prices[run.cell].append(sum(map(self._amount, known)))

    def spend(self, run: Run, usage: Usage | None) -> None:
        with self._lock:
            amount = self._amount(usage) if usage else 0
            self._spent += amount
            self._unpriced |= bool(usage and self._lacks_price(usage))
            if run in self._promised:
                self._promised[run] += amount

    def finish(self, run: Run, *, paid: bool) -> None:
        with self._lock:
            self._flying.discard(run)
            if (amount := self._promised.pop(run, 0)) and paid:
                self._prices[run.cell].append(amount)

    def exhausted(self) -> str | None:
        if self._unpriced:
            return "--max-cost cannot be kept: a call was reported with no price. Use --max-tokens instead."
        return self._reached() if self._spent >= self._limit else None

    def objection(self, run: Run, joining: Collection[Run]) -> str | None:
        """`joining` is the run's whole round, when it is the first of it to start."""
        with self._lock:
            if why := self.exhausted():
                return why
            # Learn what a run costs from one, and what each cell costs from one round, before risking more.
            unknown = [other for other in self._flying if other.cell not in self._prices]
            if unknown and (joining or not self._prices):
                return self._reached()
            # The first round is admitted blind, so it is weighed again as its cells become known.
            weighed = {*self._promised, *joining} if joining or run.cell not in self._prices else self._flying
            owed = sum(map(self._still_to_pay, weighed)) if self._prices else 0
            return self._reached() if self._spent + owed > self._limit * (1 + 1e-9) else None

    def admit(self, run: Run, joining: Collection[Run]) -> None:
        with self._lock:
            self._promised |= dict.fromkeys(joining, 0)
            self._flying.add(run)

    def _still_to_pay(self, run: Run) -> float:
        own = self._prices.get(run.cell)
        expected = fmean(own) if own else fmean(map(fmean, self._prices.values()))
        return max(0, expected - self._promised.get(run, 0))

    def _lacks_price(self, usage: Usage) -> bool:
        return bool(self._in_money and usage.tokens and not usage.cost)

    def _amount(self, usage: Usage) -> float:
        return usage.cost or 0 if self._in_money else usage.tokens

    def _reached(self) -> str:
        return (
            f"The budget of {self} allows no further round; this launch spent {self._shown(self._spent)}. "
            "Run again to go on."
        )

    def _shown(self, amount: float) -> str:
        return f"${amount:,.{2 if amount >= 0.1 else 4}f}" if self._in_money else f"{amount:,.0f} tokens"
