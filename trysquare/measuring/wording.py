"""The plan and each run's line, as the terminal shows them."""

import math
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from trysquare.archive.records import RESULTS, Attempt, Result, Stop, Usage
from trysquare.measuring.plan import Plan
from trysquare.spec.model import Experiment, Run

_PLACEHOLDERS = ("your-provider", "your-model", "Replace this with ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(path: Path) -> str:
    """Relative where that is shorter to read."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def label(run: Run) -> str:
    return f"{run.cell}{f' [{run.task}]' if run.task else ''} #{run.repetition}"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def size(experiment: Experiment) -> str:
    factors = [count(len(experiment.cells), "cell"), count(experiment.repetitions, "repetition")]
    factors += [count(len(experiment.tasks), "task")] if experiment.is_suite else []
    runs = len(experiment.cells) * experiment.repetitions * len(experiment.tasks)
    return f"{' x '.join(factors)} = {count(runs, 'run')}"


def run_line(record: Result | Attempt, width: int) -> str:
    fields = [
        "ok" if record.ending == "finished" else "!!",
        label(record.run).ljust(width),
        f"{record.duration:6.1f}s",
    ]
    if usage := record.usage:
        fields += [f"in {usage.prompt:>7,}", f"out {usage.output:>6,}"]
        fields += [f"turns {usage.turns}"] if usage.turns is not None else []
        fields += [f"retries {usage.retries}"]
    if (attempts := record.attempts if isinstance(record, Result) else record.number) > 1:
        fields += [f"attempt {attempts}"]
    if record.ending != "finished":
        fate = " (scored as it stands)" if record.ending in RESULTS else ""
        fields += [f"{record.ending}{fate}: {' '.join(record.detail.split())[:300]}".rstrip(": ")]
    elif record.detail:
        fields += [" ".join(record.detail.split())[:300]]
    return "  ".join(fields)


def stop_line(stop: Stop) -> str:
    why = "its gap is established" if stop.why == "established" else "a gap is unlikely to be established"
    return f"{stop.cell} at {stop.repetitions} repetitions: {why}"


def blindness(experiment: Experiment) -> Iterator[str]:
    cells = experiment.cells.values()
    prompts_vary = any(len({cell.inputs[task].prompt for cell in cells}) > 1 for task in experiment.tasks)
    for validator in experiment.validators:
        if validator.judge and prompts_vary and "prompt" in validator.judge.pieces:
            yield f"! The judge {validator.name!r} is not blind: it reads the prompt, which varies by cell."
        elif validator.judge:
            yield f"  the judge {validator.name!r} is blind: it reads {', '.join(validator.judge.pieces)}"


def oversights(experiment: Experiment) -> Iterator[str]:
    """What is allowed, but seldom meant."""
    if "hidden_tests" not in experiment.metrics and any(t.judging.hidden for t in experiment.tasks.values()):
        yield '! No run will be scored on the hidden tests. Add "hidden_tests" to the checks\' metrics.'
    for inputs in list(experiment.cells[experiment.verdict.reference].inputs.values())[:1]:
        prompt = experiment.contents.text(inputs.prompt)
        values = {
            "provider": inputs.provider,
            "model": inputs.model,
            "prompt": prompt,
            "hypothesis": experiment.hypothesis,
        }
        if left := [key for key, value in values.items() if value.startswith(_PLACEHOLDERS)]:
            yield f"! Still as `trysquare init` wrote them: {', '.join(left)}."


def plan_lines(plan: Plan, reach: str) -> Iterator[str]:
    experiment, load, pending = plan.experiment, plan.experiment.load, len(plan.pending)
    yield experiment.title
    yield f"  output     {shown(plan.archive.folder)}"
    yield f"  matrix     {size(experiment)}"
    most = "at most " if pending and experiment.looks else ""
    yield f"  to do      {most}{count(pending, 'run')} to perform, {len(plan.kept):,} archived"
    if experiment.looks:
        yield f"  looks      at {', '.join(map(str, experiment.looks))}: a cell may stop early, and cost less"
    if pending:
        bound = math.ceil(pending / load.concurrency) * load.timeout * load.attempts
        terms = f"concurrency {load.concurrency}, timeout {load.timeout} s, {count(load.attempts, 'attempt')}"
        yield f"  duration   at most {span(bound)} of agent time ({terms})"
        yield f"  spend      {_spend(plan)}"
        if reach:
            yield reach
        backend = experiment.machine.isolation.backend
        note = ": no sandbox, so agents can reach your files" if backend == "none" else ""
        yield f"  isolation  {backend}{note}"
    yield from blindness(experiment)
    yield from oversights(experiment)
    for key, value in experiment.overrides.items():
        yield f"! OVERRIDE: {key} = {value}, from the command line"
    yield from _differences(plan)


def known_usage(plan: Plan) -> list[tuple[Run, Usage]]:
    """Of this matrix's runs, or failing that of the same experiment's smaller ones."""
    for archive in (plan.archive, *plan.archive.smaller_matrices()):
        if found := [
            (e.run, e.result.usage) for e in archive.entries.values() if e.result and e.result.usage
        ]:
            return found
    return []


def _spend(plan: Plan) -> str:
    from statistics import median

    usages, runs = known_usage(plan), len(plan.pending)
    if not usages:
        return "unknown: no archived run to estimate from"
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
    return f"about {sum_} for {count(runs, 'run')}, at each cell's median so far{judges}"


def _names(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(map(repr, listed[:12])) + (f" and {len(listed) - 12} more" if len(listed) > 12 else "")


def _differences(plan: Plan) -> Iterator[str]:
    experiment, archived = plan.experiment, [entry.run for entry in plan.archive.entries.values()]
    declared: dict[str, Collection[str]] = {"cell": experiment.cells, "task": experiment.tasks}
    for kind, names in declared.items():
        known = {getattr(run, kind) for run in archived}
        if archived and (added := [name for name in names if name not in known]):
            runs = count(sum(getattr(run, kind) not in known for run in plan.pending), "run")
            yield f"! ADDED: {kind} {_names(added)}: {runs} to perform, {len(plan.kept):,} left untouched"
        if stale := sorted({getattr(entry.run, kind) for entry in plan.kept.values()} - set(names)):
            fate = "stay in the tables" if kind == "cell" else "stay in the archive, and leave the tables"
            yield f"! STALE: {kind} {_names(stale)}: no longer declared; the runs {fate}"
    for stop in plan.horizon.record.stops:
        yield f"  stopped    {stop_line(stop)}"
    yield from changed_lines(plan)
    if paid := [entry.run.cell for entry in plan.overwritten if entry.result]:
        yield f"! OVERWRITE: {count(len(paid), 'run')} of {_names(paid)} move to superseded/"
    for origin, number in Counter(name for _, name in plan.available.values()).items():
        if plan.wishes.extend:
            yield f"! CARRIED: {count(number, 'run')} copied from {origin}"
        else:
            yield f"! AVAILABLE: {origin} has {count(number, 'run')} that --extend would copy for free"
    origins = (entry.result.carried_from for entry in plan.kept.values() if entry.result)
    for origin, number in Counter(filter(None, origins)).items():
        yield f"! CARRIED: {count(number, 'archived run')} came from {origin}"
    for (repo, etalon), commit in plan.present.items():
        if (recorded := plan.commits[repo, etalon]) != commit:
            yield f"! The tag {etalon} of {repo!r} has moved. The recorded commit stays: {recorded[:12]}"


def changed_lines(plan: Plan) -> Iterator[str]:
    for cell, keys in plan.changed.items():
        yield f"! CHANGED: cell {cell!r}: {', '.join(keys)} no longer as in its archived runs"


def ways_out(plan: Plan) -> str:
    options = " ".join(f"--overwrite {shlex.quote(cell)}" for cell in plan.changed)
    inputs = ", ".join(sorted({key for keys in plan.changed.values() for key in keys}))
    return (
        f"Runs with different inputs ({inputs}) cannot share a cell. Undo the edit; or rename the cell, "
        f"which keeps both; or set the old runs aside and measure again: trysquare run {options}"
    )
