"""A limit on what one launch spends on agents and judges."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from trysquare.archive.records import Usage
from trysquare.errors import Refusal
from trysquare.execution.executor import AttemptResult
from trysquare.launch.conditions import PaidCall, StartCondition
from trysquare.plan.plan import Plan


class Budget(StartCondition):
    """Admits a whole round of cells with its judges, or none of it, so that the cells stay level."""

    def __init__(self, limit: float, *, in_money: bool) -> None:
        self._limit = limit
        self._in_money = in_money
        self._spent = 0.0
        self._unpriced = False

    def __str__(self) -> str:
        return self._shown(self._limit)

    def begin(self, plan: Plan) -> None:
        """Learn the rounds to come and what calls have cost. What an earlier pass spent stays spent."""
        if not all(plan.experiment.inputs(run).usage for run in plan.pending):
            raise Refusal("A budget cannot be kept for an agent that reports no usage. Leave the budget out.")
        self._allows = plan.early_stopping.allows
        self._callers = ["", *(validator.name for validator in plan.experiment.validators if validator.judge)]
        self._rounds: dict[tuple[int, str], list[PaidCall]] = defaultdict(list)
        for run in plan.pending:
            self._rounds[run.repetition, run.task] += [PaidCall(run, caller) for caller in self._callers]
        self._prices: dict[str, dict[str, list[float]]] = {caller: {} for caller in self._callers}
        """What calls have cost with their failed attempts, by judge (none for the agent) and by cell."""
        self._promised: dict[PaidCall, float] = {}
        """The unfinished calls of the admitted rounds, with what each has spent so far."""
        self._begun: set[PaidCall] = set()
        for entry in plan.kept.values():
            failed = (attempt.usage for attempt in entry.failures)
            self._learn(PaidCall(entry.run), [entry.result.usage if entry.result else None, *failed])
            for judge in self._callers[1:]:
                self._learn(
                    PaidCall(entry.run, judge), [score.usage] if (score := entry.score(judge)) else []
                )

    def reason_to_wait(self, call: PaidCall) -> str | None:
        if self._unpriced:
            return "--max-cost cannot be kept: a call was reported with no price. Use --max-tokens instead."
        if self._spent >= self._limit:
            return self._reached()
        if call in self._begun or (call.judge and call in self._promised):
            return None
        # Learn what a call costs from one, and what each cell costs from one round, before risking more.
        joining = self._joining(call)
        if any(not self._is_priced(other) for other in self._begun) and (joining or not self._prices[""]):
            return self._reached()
        # The first round is admitted blind, so it is weighed again as its cells become known.
        weighed = {*self._promised, *joining} if joining or not self._is_priced(call) else self._begun
        owed = sum(map(self._still_to_pay, weighed))
        return self._reached() if self._spent + owed > self._limit * (1 + 1e-9) else None

    def started(self, call: PaidCall) -> None:
        self._promised |= dict.fromkeys(self._joining(call), 0)
        self._begun.add(call)
        if not call.judge:
            self._rounds.pop((call.run.repetition, call.run.task), None)

    def ended(self, call: PaidCall, result: AttemptResult, again: bool) -> None:
        amount = self._amount(result.usage) if result.usage else 0
        self._spent += amount
        self._unpriced |= bool(result.usage and self._lacks_price(result.usage))
        self._promised[call] += amount
        if again:
            return
        self._begun.remove(call)
        whole = self._promised.pop(call)
        if result.is_scored and whole:
            self._prices[call.judge].setdefault(call.run.cell, []).append(whole)
        for judge in () if result.is_scored or call.judge else self._callers:
            self._promised.pop(PaidCall(call.run, judge), None)

    def _joining(self, call: PaidCall) -> list[PaidCall]:
        """Return the calls that starting this one admits: its round, or a judge of an archived run alone."""
        if call in self._promised:
            return []
        others = () if call.judge else self._rounds.get((call.run.repetition, call.run.task), ())
        return [call, *(other for other in others if self._allows(other.run))]

    def _learn(self, call: PaidCall, usages: Iterable[Usage | None]) -> None:
        # A call with no price teaches nothing. It must not bar the launch: it may only have been cut short.
        known = [usage for usage in usages if usage]
        if known and not any(map(self._lacks_price, known)):
            self._prices[call.judge].setdefault(call.run.cell, []).append(sum(map(self._amount, known)))

    def _is_priced(self, call: PaidCall) -> bool:
        return call.run.cell in self._prices[call.judge]

    def _still_to_pay(self, call: PaidCall) -> float:
        by_cell = self._prices[call.judge]
        expected = by_cell.get(call.run.cell) or [fmean(prices) for prices in by_cell.values()] or [0]
        return max(0, fmean(expected) - self._promised.get(call, 0))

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
