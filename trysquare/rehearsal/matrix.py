"""Rehearses every cell of an experiment, and says what came of it."""

import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from msgspec.structs import replace

from trysquare.agents import agent, bricks
from trysquare.errors import Refusal
from trysquare.execution.executor import Executor
from trysquare.execution.host import Host
from trysquare.execution.local import LocalExecutor
from trysquare.execution.requirements import Requirements, image_of
from trysquare.launch.events import Events
from trysquare.plan.cell_differences import CellDifferences
from trysquare.plan.preconditions import check_files, local_commits
from trysquare.rehearsal.differences import differences, summary
from trysquare.rehearsal.one_cell import RehearsedCell, rehearse
from trysquare.rehearsal.script import Reply
from trysquare.rehearsal.server import ScriptedModel
from trysquare.rehearsal.treatment_check import faults
from trysquare.spec.model import Experiment, Network
from trysquare.workspace.files import remove


def rehearse_all(experiment: Experiment, events: Events, *, full: bool = False) -> None:
    """Rehearse on this machine, where the scripted model is, and with none of the user's keys."""
    # `[isolation] env` is where users name their keys.
    machine = replace(experiment.machine, isolation=replace(experiment.machine.isolation, env=()))
    host = Host.of(replace(experiment, machine=machine), experiment.file.with_suffix(".rehearsal"))
    with ExitStack() as stack:
        executor = stack.enter_context(closing(LocalExecutor(host)))
        _check(experiment, executor)
        model = stack.enter_context(ScriptedModel(lambda _: Reply()))
        sealed = host.sandbox.can_seal and not executor.missing(
            Requirements(image_of(experiment), sealed=True)
        )
        if not sealed:
            events.say("! Agents keep the network here, with no credential and a proxy that leads nowhere.")
        executor.lock()
        stack.callback(remove, executor.scratch / "templates")
        _rehearse_cells(_on_network(experiment, () if sealed else "host"), executor, model, events.say, full)


def _on_network(experiment: Experiment, network: Network) -> Experiment:
    cells = {
        name: replace(cell, inputs={task: replace(own, network=network) for task, own in cell.inputs.items()})
        for name, cell in experiment.cells.items()
    }
    return replace(experiment, cells=cells)


def _rehearse_cells(
    experiment: Experiment,
    executor: LocalExecutor,
    model: ScriptedModel,
    say: Callable[[str], None],
    full: bool,
) -> None:
    """Rehearse each cell once, on the first task, and refuse if a cell's treatment does not arrive."""
    task = next(iter(experiment.tasks))
    names = dict.fromkeys([experiment.verdict.reference, *experiment.cells])
    cells = {name: experiment.cells[name].inputs[task] for name in names}
    say(f"{experiment.title}\nRehearsal against a scripted model{task and f', on the task {task}'}.")
    # Without a sandbox, the paths of a launch's own folders show in its requests.
    own_folder = re.escape(str(executor.scratch)) + r"/\w+/[\w.-]+"
    # So does the id of the last commit, which holds the cell's files.
    tidy = partial(re.compile(rf"{own_folder}|(?<=Recent commits:\n)[0-9a-f]+").sub, "...")
    reference: RehearsedCell | None = None
    failed, rehearsed = [], 0
    for name, inputs in cells.items():
        if not agent(inputs.cli).program:
            say(f"--  {name}: a `command` agent cannot be rehearsed, since it picks its own endpoint")
            continue
        cell = rehearse(executor, model, inputs, experiment.contents)
        is_reference = name == experiment.verdict.reference
        found = list(faults(cell, reference, experiment.contents))
        say(f"{'!!' if found else 'ok'}  {name}{' (reference)' * is_reference}")
        for line in (*(f"    ! {fault}" for fault in found), *_shown(cell, reference, tidy, full)):
            say(line)
        reference = cell if is_reference else reference
        failed += [name] if found else []
        rehearsed += 1
    if failed:
        raise Refusal(
            f"The rehearsal failed for: {', '.join(failed)}. Mend that before you pay for the matrix."
        )
    say(f"ok: {rehearsed} of {len(cells)} cells rehearsed, and nothing spent")


def _check(experiment: Experiment, executor: Executor) -> None:
    check_files(experiment)
    task = next(iter(experiment.tasks.values()))
    programs = {agent(cell.inputs[task.id].cli).program for cell in experiment.cells.values()}
    if programs == {None}:
        raise Refusal(
            "A `command` agent cannot be rehearsed, since it picks its own endpoint, and every cell is one. "
            "Try the scenario with: trysquare run --repetitions 1"
        )
    for_tools = (
        name for cell in experiment.cells.values() for name in agent(cell.inputs[task.id].cli).tools.programs
    )
    needed = dict.fromkeys([*filter(None, programs), *for_tools], "A rehearsal")
    if missing := executor.missing(Requirements(image_of(experiment), needed)):
        raise Refusal("\n".join(missing))
    CellDifferences(experiment, local_commits(experiment, [task], {})).check(experiment.cells)


def _shown(
    cell: RehearsedCell, reference: RehearsedCell | None, tidy: Callable[[str], str], full: bool
) -> list[str]:
    notes = [f"    the MCP server {name} needs the network, and was left out" for name in cell.left_out]
    if not cell.received:
        return notes
    given = [name for brick in bricks.of_kind(cell.inputs, "files") for name in brick.files]
    notes += [f"    given     {', '.join(given)}"] if given else []
    if not (reference and reference.received):
        return [*summary(cell.received), *notes]
    if cell.inputs.cli != reference.inputs.cli and not full:
        return [f"    cli       {reference.inputs.cli} -> {cell.inputs.cli}", *summary(cell.received), *notes]
    lines = list(differences(cell.received, reference.received, tidy, full=full))
    return [*(lines or ["    the model's first request is the same as the reference's"]), *notes]
