"""Paying for runs: each at most once, and recorded whatever happens."""

import secrets

from trysquare.archive.records import RESULTS, Attempt
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.measuring import wording
from trysquare.measuring.admission import Admission, Breaker
from trysquare.measuring.attempt import Order, Product
from trysquare.measuring.call import pinned
from trysquare.measuring.launch import Launch
from trysquare.measuring.plan import Plan
from trysquare.measuring.readiness import check_repository
from trysquare.measuring.recording import record, scratch_of
from trysquare.measuring.spending import Spending
from trysquare.spec.model import Run
from trysquare.workspace.repository import Repository


class Measurer:
    def __init__(self, launch: Launch, plan: Plan, spending: Spending) -> None:
        self._spending = spending
        self._launch = launch
        self._plan = plan
        self._experiment = experiment = launch.experiment
        self._breaker = Breaker(len(experiment.cells))
        self.admission = Admission(experiment.load.concurrency, [self._breaker, spending])
        self._commits: dict[str, str] = {}
        self._versions: dict[str, set[str]] = {}
        self._width = min(50, max((len(wording.label(run)) for run in plan.wanted), default=0))

    def preflight(self, judgements: int, reach: str) -> None:
        """Show the plan, refuse what must be refused, and only then touch the archive."""
        launch, plan, archive = self._launch, self._plan, self._launch.archive
        announce(launch, plan, judgements, reach)
        cells = {run.cell for run in plan.pending}
        if (cells or judgements) and (problems := launch.problems(cells)):
            raise Refusal("\n".join(problems))
        self._spending.check()
        if not launch.taken:
            launch.take()
            if archive.entries:
                raise Refusal(f"Another trysquare has just written to {archive.folder}. Run again to resume.")
        if plan.overwritten:
            # A source that cannot be fetched should be met while the old runs still stand.
            for task in {run.task for run in plan.wanted}:
                self.fetch(task)
        plan.horizon.save()
        if plan.overwritten or not archive.entries:
            launch.site.sweep(templates=True)
        if plan.overwritten:
            launch.changing()
            archive.supersede(plan.overwritten)
            archive.overwriting.touch()
        for other, origin in plan.carried.values():
            self._carry(other, origin)
        for entry in plan.kept.values() if cells else ():
            conditions = entry.configuration.conditions
            self._versions.setdefault(conditions.agent, set()).add(conditions.version)

    def fetch(self, task_id: str) -> None:
        """Everything that a task's runs need from elsewhere, so that none fails for want of it."""
        launch, task = self._launch, self._experiment.tasks[task_id]
        source = launch.site.source(task.repo, task.etalon, self._plan.commits.get((task.repo, task.etalon)))
        check_repository(
            self._experiment, Repository(source.folder, task.repo, ours=True), {task_id: source.commit}
        )
        for cell in self._experiment.cells.values():
            pinned(launch.site, cell.inputs[task_id])
        self._commits[task_id] = source.commit

    def measure(self, run: Run) -> None:
        launch = self._launch
        try:
            # Checked here too, because doit can be told to ignore what is up to date.
            due = not launch.entry(run).result and self._plan.horizon.allows(run)
            if due and not launch.stopping and self.admission.enter(run):
                self._attempts(launch.entry(run))
                self._spending.finish(launch.entry(run))
        finally:
            self.admission.leave(run)
            if self.admission.objection:
                launch.halt(self.admission.objection)

    def _attempts(self, entry: RunFolder) -> None:
        launch, experiment = self._launch, self._experiment
        failed_before = any(attempt.ending != "interrupted" for attempt in entry.failures)
        order = Order(
            experiment.inputs(entry.run),
            self._commits[entry.run.task],
            experiment.load,
            experiment.prompt_feedback,
        )
        product = None
        for _ in range(experiment.load.attempts):
            if launch.stopping or (product and self._spending.exhausted()):
                break
            launch.changing()
            launch.archive.keep_inputs(order.inputs, experiment.contents)
            attempt = Attempt(run=entry.run, number=entry.attempts + 1, scratch=secrets.token_hex(8))
            entry.save_attempt(attempt)
            launch.archive.entries[entry.run.id] = entry
            product = launch.perform(order, scratch_of(launch, attempt))
            record(launch, entry, attempt, product)
            self._spending.spend(entry.run, product.usage)
            self._announce_version(product)
            if product.ending in (*RESULTS, "setup_failed"):
                break
        if product:
            self._breaker.note(product.ending, product.detail, failed_before=failed_before)
            launch.screen.say(wording.run_line(entry.result or entry.failures[-1], self._width))
            if product.ending == "setup_failed":
                launch.site.once(product.detail, lambda: launch.screen.say(product.detail))
            launch.screen.advance()

    def _announce_version(self, product: Product) -> None:
        cli, seen = product.order.inputs.cli, self._versions.setdefault(product.order.inputs.cli, set())
        if product.ending in RESULTS and product.version not in seen:
            if seen:
                self._launch.screen.say(
                    f"! {cli} is now {product.version}; earlier runs had {', '.join(sorted(seen))}"
                )
            seen.add(product.version)

    def _carry(self, other: RunFolder, origin: str) -> None:
        launch = self._launch
        launch.changing()
        if failed := launch.archive.entries.get(other.run.id):
            launch.archive.supersede([failed])
        launch.archive.keep_inputs(other.configuration.inputs, self._experiment.contents)
        entry = launch.entry(other.run)
        entry.copy_of(other, origin)
        launch.archive.entries[entry.run.id] = entry


def announce(launch: Launch, plan: Plan, judgements: int, reach: str) -> None:
    """`judgements` is how many calls to a judge the archived runs still need; `reach`, what can be found."""
    plan.check()
    launch.check_image(plan)
    launch.screen.say("\n".join(wording.plan_lines(plan, reach)))
    if judgements:
        launch.screen.say(f"  judge      {wording.count(judgements, 'call')} to pay for, on archived runs")
    if plan.changed:
        raise Refusal(wording.ways_out(plan))
