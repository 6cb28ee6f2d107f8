"""Says where the scenario gives other inputs than the archived runs had."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from trysquare.agents.files import first_edition
from trysquare.archive.run_folder import RunFolder
from trysquare.archive.scenario import ArchivedExperiment
from trysquare.plan.cell_differences import differing_keys
from trysquare.plan.etalons import etalons, listings
from trysquare.plan.preconditions import Pin
from trysquare.spec.model import Experiment, Inputs
from trysquare.wording import counted


def changed_inputs(
    experiment: Experiment, paid: Iterable[RunFolder], *, unfinished: bool = False
) -> dict[str, list[str]]:
    """Return the inputs that the scenario now gives otherwise than these runs had them, by cell.

    While the matrix is `unfinished`, a cell has also changed if an earlier release set it up otherwise.
    """
    if isinstance(experiment, ArchivedExperiment):
        return experiment.record.changed

    def named(key: str, tasks: set[str]) -> str:
        if len(tasks) == len(experiment.tasks):
            return key
        names = ", ".join(map(repr, sorted(tasks)))
        return f"{key} of {counted(len(tasks), 'task') if len(tasks) > 5 else f'task {names}'}"

    changes = changes_by_task(experiment, paid, unfinished)
    return {cell: [named(*change) for change in sorted(keys.items())] for cell, keys in changes.items()}


def changes_by_task(
    experiment: Experiment, paid: Iterable[RunFolder], unfinished: bool
) -> dict[str, dict[str, set[str]]]:
    """Return the tasks on which an input has changed, by cell and input."""
    entries = [e for e in paid if e.run.cell in experiment.cells and e.run.task in experiment.tasks]
    changed: dict[str, dict[str, set[str]]] = {cell: defaultdict(set) for cell in experiment.cells}
    for entry in entries:
        for key in differing(experiment.inputs(entry.run), entry):
            changed[entry.run.cell][key].add(entry.run.task)
    for cell, task in outdated(experiment, entries) if unfinished else ():
        if not any(task in tasks for tasks in changed[cell].values()):
            changed[cell]["what this release of trysquare gives the agent"].add(task)
    return {cell: keys for cell, keys in changed.items() if keys}


def differing(inputs: Inputs, entry: RunFolder) -> set[str]:
    archived = entry.configuration.inputs
    if entry.configuration.format == 1:
        # A finished matrix stays finished. `Plan.check` keeps other runs from joining these.
        inputs = replace(inputs, network=archived.network, web=archived.web)
    if inputs.agent_files and inputs.agent_files.problem and archived.agent_files:
        # A branch that is gone has not changed.
        inputs = replace(inputs, agent_files=archived.agent_files)
    return differing_keys(first_edition.as_recorded(inputs) if archived.edition == 1 else inputs, archived)


def outdated(experiment: Experiment, paid: Iterable[RunFolder]) -> set[tuple[str, str]]:
    """Return the cells and tasks of the runs whose agents would get something else from this release."""
    old = [entry for entry in paid if entry.configuration.inputs.edition == 1]
    found = etalons(experiment, dict(map(pin, old))) if old else {}
    files = dict(
        listings({entry.run.task: found[entry.run.task] for entry in old if entry.run.task in found})
    )
    return {
        (cell, task)
        for cell, task in {(entry.run.cell, entry.run.task) for entry in old}
        if not first_edition.gave_the_same(
            experiment.cells[cell].inputs[task], experiment.contents, files.get(task)
        )
    }


def pin(entry: RunFolder) -> tuple[Pin, str]:
    """Return a paid run's repository and etalon, and the commit that those stood for."""
    inputs = entry.configuration.inputs
    return (inputs.repo, inputs.etalon), entry.configuration.conditions.commit
