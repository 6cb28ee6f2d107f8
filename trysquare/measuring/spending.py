"""The launch's budgets, applied to its agents and its judges."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from trysquare.archive.records import Usage, total
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.measuring.budget import Budget
from trysquare.measuring.launch import Launch
from trysquare.measuring.plan import Plan
from trysquare.spec.model import Run


class Spending:
    """With no budget, it objects to nothing."""

    def __init__(self, launch: Launch, plan: Plan, budgets: Sequence[Budget]) -> None:
        self._launch = launch
        self._plan = plan
        self._budgets = budgets
        self._judged: set[Run] = set()
        self._one_at_a_time = threading.Lock()
        self.judges: Callable[[RunFolder], None] = lambda entry: None

    def check(self) -> None:
        """Before the first run."""
        experiment, pending = self._launch.experiment, self._plan.pending
        if self._budgets and not all(experiment.inputs(run).usage for run in pending):
            raise Refusal("A budget cannot be kept for an agent that reports no usage. Leave the budget out.")
        cells = {run.cell for run in pending}
        for budget in self._budgets:
            self._launch.screen.say(f"  budget     {budget} for this launch")
            budget.forget()
            for entry in self._plan.kept.values():
                if entry.result and entry.run.cell in cells:
                    failed = (attempt.usage for attempt in entry.failures)
                    budget.learn(entry.run, [entry.result.usage, *failed, self._judges_usage(entry)])

    def objection(self, run: Run) -> str | None:
        if not self._budgets:
            return None
        key = run.repetition, run.task
        joining = [other for other in self._unadmitted.get(key, ()) if self._plan.horizon.allows(other)]
        if why := next(filter(None, (budget.objection(run, joining) for budget in self._budgets)), None):
            return why
        self._unadmitted.pop(key, None)
        for budget in self._budgets:
            budget.admit(run, joining)
        return None

    def exhausted(self) -> str | None:
        return next(filter(None, (budget.exhausted() for budget in self._budgets)), None)

    def spend(self, run: Run, usage: Usage | None) -> None:
        for budget in self._budgets:
            budget.spend(run, usage)

    def finish(self, entry: RunFolder) -> None:
        """Under a budget a run is judged before it gives up its slot, so that its whole price is known."""
        if self._budgets:
            self._judge(entry)
        for budget in self._budgets:
            budget.finish(entry.run, paid=entry.result is not None)

    def judge(self, entry: RunFolder) -> None:
        if not self._budgets:
            self.judges(entry)
        elif entry.result and entry.run not in self._judged:
            with self._one_at_a_time:
                if why := self.exhausted():
                    self._launch.halt(why)
                self._judge(entry)

    def _judge(self, entry: RunFolder) -> None:
        self._judged.add(entry.run)
        before = self._judges_usage(entry) or Usage()
        self.judges(entry)
        if after := self._judges_usage(entry):
            cost = (after.cost or 0) - (before.cost or 0)
            self.spend(entry.run, Usage(input=after.tokens - before.tokens, cost=cost))

    def _judges_usage(self, entry: RunFolder) -> Usage | None:
        scores = (
            entry.score(validator.name) for validator in self._launch.experiment.validators if validator.judge
        )
        return total(score.usage for score in scores if score)

    @cached_property
    def _unadmitted(self) -> dict[tuple[int, str], list[Run]]:
        rounds = defaultdict(list)
        for run in self._plan.pending:
            rounds[run.repetition, run.task].append(run)
        return dict(rounds)
