"""The plan, as it is shown before anything is spent."""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from statistics import median

from trysquare.archive.records import Usage
from trysquare.errors import Refusal
from trysquare.execution.executor import Executor
from trysquare.execution.requirements import image_of
from trysquare.launch.launch import Launch
from trysquare.plan.measures import foreseen_drift
from trysquare.plan.plan import Plan
from trysquare.plan.preconditions import oversights
from trysquare.report.planning import reach_line
from trysquare.spec.model import Run
from trysquare.terminal.cell_differences import difference_lines
from trysquare.terminal.scenario import blindness, changed_lines, size
from trysquare.terminal.screen import stop_line
from trysquare.wording import counted, shown, span


def announce(launch: Launch, executor: Executor | None, estimate: str = "") -> None:
    """Show the plan, and refuse one that must not be paid for. Without `executor`, no machine is asked.

    An `estimate` from elsewhere takes the place of the plan's own words on spend.
    """
    plan, say, versions = launch.plan, launch.events.say, {}
    plan.check()
    if executor and (plan.kept or plan.carried):
        image, present = image_of(plan.experiment), None
        agents = {(inputs := plan.experiment.inputs(run)).cli: inputs for run in plan.pending}
        with suppress(Refusal):  # What the machine lacks is told once the plan has been shown.
            present = image and executor.image(image)
            versions = {cli: executor.version(inputs) for cli, inputs in agents.items()}
        if image and present:
            plan.check_image(image, present)
    say("\n".join([*_plan_lines(plan, estimate), *_drift_lines(plan, versions)]))
    if plan.changed:
        raise Refusal(_ways_out(plan))
    for budget in launch.budgets:
        budget.begin(plan)
        say(f"  budget     {budget} for this launch")


def _plan_lines(plan: Plan, estimate: str) -> Iterator[str]:
    experiment, load, pending = plan.experiment, plan.experiment.load, len(plan.pending)
    yield experiment.title
    yield f"  output     {shown(plan.archive.folder)}"
    yield f"  matrix     {size(experiment)}"
    most = "at most " if pending and experiment.looks else ""
    yield f"  to do      {most}{counted(pending, 'run')} to perform, {len(plan.kept):,} archived"
    if experiment.looks:
        looks = ", ".join(map(str, experiment.looks))
        yield f"  looks      the scores are checked at repetitions {looks}, to stop once the answer is clear"
    if pending:
        bound = math.ceil(pending / load.concurrency) * load.timeout * load.attempts
        terms = (
            f"concurrency {load.concurrency}, timeout {load.timeout} s, {counted(load.attempts, 'attempt')}"
        )
        yield f"  duration   at most {span(bound)} of agent time ({terms})"
        spend, price = _spend(plan)
        yield f"  spend      {estimate or spend}"
        if reach := reach_line(plan, price):
            yield reach
        backend = experiment.machine.isolation.backend
        note = ": no sandbox, so agents can reach your files" if backend == "none" else ""
        yield f"  isolation  {backend}{note}"
    yield from difference_lines(plan.differences) if pending and not plan.changed else ()
    yield from blindness(experiment)
    yield from oversights(experiment)
    for key, value in experiment.overrides.items():
        yield f"! OVERRIDE: {key} = {value}, from the command line"
    yield from _differences(plan)
    if plan.judgements:
        yield f"  judge      {counted(len(plan.judgements), 'call')} to pay for, on archived runs"


def _drift_lines(plan: Plan, versions: dict[str, str]) -> Iterator[str]:
    """`versions` gives each agent's version as it is now."""
    reference = plan.experiment.verdict.reference
    archived = {
        (e.configuration.conditions.agent, e.configuration.conditions.version)
        for e in plan.kept.values()
        if versions
    }
    for cli, old in sorted(archived):
        if versions.get(cli, old) != old:
            yield f"! {cli} is now {versions[cli]}; earlier runs had {old}."
    if apart := foreseen_drift(plan, versions):
        for cell, why in apart.items():
            yield f"! APART: the cell {cell!r} will get no claim and no pass, since {why}."
        # A reference that is new can only be compared with cells that are new too.
        begun = {entry.run.cell for entry in plan.kept.values()}
        again = " ".join(f"--overwrite {shlex.quote(cell)}" for cell in (reference, *apart) if cell in begun)
        yield f"  To measure a fresh reference beside it: {plan.command} {again}"


def _known_usage(plan: Plan) -> list[tuple[Run, Usage]]:
    """Return the usage of this matrix's runs, or failing that of the same experiment's smaller ones."""
    for archive in (plan.archive, *plan.archive.smaller_matrices()):
        if found := [(e.run, e.result.usage) for e in archive.runs.values() if e.result and e.result.usage]:
            return found
    return []


def _spend(plan: Plan) -> tuple[str, float | None]:
    """Return the words on the expected spend, and the dollars of one run if they are known."""
    usages, runs = _known_usage(plan), len(plan.pending)
    if not usages:
        return "unknown: no archived run to estimate from", None
    priced = any(usage.cost for _, usage in usages)
    amounts: dict[str, list[float]] = defaultdict(list)
    for run, usage in usages:
        if (amount := usage.cost if priced else usage.tokens) is not None:
            amounts[run.cell].append(amount)
    # Cell by cell, since one may cost many times another. A new one is taken to be like the rest.
    medians = {cell: median(own) for cell, own in amounts.items()}
    overall = median(amount for own in amounts.values() for amount in own)
    total = sum(medians.get(run.cell, overall) for run in plan.pending)
    sum_ = f"${total:,.2f}" if priced else f"{total:,.0f} tokens (no price is reported)"
    judges = ", and the judge's calls" if any(v.judge for v in plan.experiment.validators) else ""
    words = f"about {sum_} for {counted(runs, 'run')}, at each cell's median so far{judges}"
    return words, total / runs if priced else None


def _names(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(map(repr, listed[:12])) + (f" and {len(listed) - 12} more" if len(listed) > 12 else "")


def _differences(plan: Plan) -> Iterator[str]:
    experiment, archived = plan.experiment, [entry.run for entry in plan.archive.runs.values()]
    declared: dict[str, Collection[str]] = {"cell": experiment.cells, "task": experiment.tasks}
    for kind, names in declared.items():
        known = {getattr(run, kind) for run in archived}
        if archived and (added := [name for name in names if name not in known]):
            runs = counted(sum(getattr(run, kind) not in known for run in plan.pending), "run")
            yield f"! ADDED: {kind} {_names(added)}: {runs} to perform, {len(plan.kept):,} left untouched"
        if stale := sorted({getattr(entry.run, kind) for entry in plan.kept.values()} - set(names)):
            fate = "stay in the tables" if kind == "cell" else "stay in the archive, and leave the tables"
            yield f"! STALE: {kind} {_names(stale)}: no longer declared; the runs {fate}"
    for stop in plan.early_stopping.record.stops:
        yield f"  stopped    {stop_line(stop)}"
    yield from changed_lines(plan.changed)
    if paid := [entry.run.cell for entry in plan.overwritten if entry.result]:
        yield f"! OVERWRITE: {counted(len(paid), 'run')} of {_names(paid)} move to superseded/"
    for origin, number in Counter(name for _, name in plan.available.values()).items():
        if plan.options.extend:
            yield f"! CARRIED: {counted(number, 'run')} copied from {origin}"
        else:
            yield f"! AVAILABLE: {origin} has {counted(number, 'run')} that --extend would copy for free"
    origins = (entry.result.carried_from for entry in plan.kept.values() if entry.result)
    for origin, number in Counter(filter(None, origins)).items():
        yield f"! CARRIED: {counted(number, 'archived run')} came from {origin}"
    for (repo, etalon), commit in plan.present.items():
        if (recorded := plan.commits[repo, etalon]) != commit:
            yield f"! The tag {etalon} of {repo!r} has moved. The recorded commit stays: {recorded[:12]}"


def _ways_out(plan: Plan) -> str:
    """Give the command that sets aside the fewest runs, and leaves none that has changed."""
    tasks, paid = plan.changed_tasks, [entry.run for entry in plan.kept.values()]
    again = [run for run in paid if run.cell in plan.changed and run.task in tasks]
    # What this launch was already asked to set aside has not been, so the command must ask for it too.
    again += [entry.run for entry in plan.overwritten if entry.result]
    cells, tasks = (list(dict.fromkeys(getattr(run, part) for run in again)) for part in ("cell", "task"))
    words = [word for cell in sorted(cells) for word in ("--overwrite", cell)]
    if set(tasks) < {run.task for run in (*paid, *again)} & plan.experiment.tasks.keys():
        words += [word for task in sorted(tasks) for word in ("--only-task", task)]
    inputs = ", ".join(sorted({key for keys in plan.changed.values() for key in keys}))
    return (
        f"Runs with different inputs ({inputs}) cannot share a cell. Undo the edit; or rename the cell, "
        f"which keeps both; or set the old runs aside and measure again: {plan.command} {shlex.join(words)}"
    )
