"""Rehearsing every cell of an experiment, and saying what came of it."""

import re
from collections.abc import Callable
from functools import partial

from trysquare.agents import agent, bricks
from trysquare.errors import Refusal
from trysquare.measuring import readiness
from trysquare.measuring.site import Site
from trysquare.rehearsal.differences import differences, summary
from trysquare.rehearsal.stage import Stage, Take, rehearse
from trysquare.rehearsal.treatment_check import faults
from trysquare.spec.model import Experiment


def rehearse_all(experiment: Experiment, say: Callable[[str], None], *, full: bool = False) -> None:
    """Each cell once, on the first task. Refuses when a cell's treatment does not arrive."""
    task = next(iter(experiment.tasks.values()))
    names = dict.fromkeys([experiment.verdict.reference, *experiment.cells])
    cells = {name: experiment.cells[name].inputs[task.id] for name in names}
    site = Stage.of(experiment, experiment.file.with_suffix(".rehearsal"))
    _check(experiment, site, {agent(inputs.cli).program for inputs in cells.values()})
    readiness.local_commits(experiment, [task], {})
    say(f"{experiment.title}\nRehearsal against a scripted model{task.id and f', on the task {task.id}'}.")
    if not site.is_cut_off:
        say("! Agents keep the network here, with no credential and a proxy that leads nowhere.")
    # Without a sandbox, the paths of a launch's own folders show in its requests.
    tidy = partial(re.compile(re.escape(str(site.scratch)) + r"/\w+/[\w.-]+").sub, "...")
    reference: Take | None = None
    failed, rehearsed = [], 0
    with site:
        try:
            for name, inputs in cells.items():
                if not agent(inputs.cli).program:
                    say(f"--  {name}: a `command` agent cannot be rehearsed, since it picks its own endpoint")
                    continue
                take, is_reference = rehearse(site, inputs), name == experiment.verdict.reference
                found = list(faults(take, reference, experiment.contents))
                say(f"{'!!' if found else 'ok'}  {name}{' (reference)' * is_reference}")
                for line in (*(f"    ! {fault}" for fault in found), *_shown(take, reference, tidy, full)):
                    say(line)
                reference = take if is_reference else reference
                failed += [name] if found else []
                rehearsed += 1
        finally:
            site.sweep(templates=True)
    if failed:
        raise Refusal(
            f"The rehearsal failed for: {', '.join(failed)}. Mend that before you pay for the matrix."
        )
    say(f"ok: {rehearsed} of {len(cells)} cells rehearsed, and nothing spent")


def _check(experiment: Experiment, site: Site, programs: set[str | None]) -> None:
    readiness.check_files(experiment)
    if programs == {None}:
        raise Refusal(
            "A `command` agent cannot be rehearsed, since it picks its own endpoint, and every cell is one. "
            "Try the scenario with: trysquare run --repetitions 1"
        )
    if problem := readiness.cannot_isolate(site.machine, site.sandbox):
        raise Refusal(problem)
    if absent := sorted(name for name in programs if name and not site.sandbox.has_program(name)):
        raise Refusal(f"A rehearsal launches the real {', '.join(absent)}, which is not on PATH. Install it.")


def _shown(take: Take, reference: Take | None, tidy: Callable[[str], str], full: bool) -> list[str]:
    notes = [f"    the MCP server {name} needs the network, and was left out" for name in take.left_out]
    if not take.received:
        return notes
    given = [name for brick in bricks.of_kind(take.inputs, "files") for name in brick.files]
    notes += [f"    given     {', '.join(given)}"] if given else []
    if not (reference and reference.received):
        return [*summary(take.received), *notes]
    if take.inputs.cli != reference.inputs.cli and not full:
        return [f"    cli       {reference.inputs.cli} -> {take.inputs.cli}", *summary(take.received), *notes]
    lines = list(differences(take.received, reference.received, tidy, full=full))
    return [*(lines or ["    the model's first request is the same as the reference's"]), *notes]
