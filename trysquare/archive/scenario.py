"""The scenario as an archive holds it: enough to report, gate and export, and nothing that could be run.

It has no path, command, hidden test or solution. The inputs are in the runs' own records.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from trysquare.archive.records import Record
from trysquare.archive.run_folder import RunFolder
from trysquare.spec import model
from trysquare.spec.model import Digest


class Judged(Struct, frozen=True):
    """These are the digests of what a task says about scoring."""

    settings: Digest
    scored_by: Digest
    """This also covers the solution, where that decides which hidden tests count."""
    as_first_released: Digest


class KeptTask(Struct, frozen=True):
    title: str
    judged: Judged


class KeptCell(Struct, frozen=True, omit_defaults=True):
    axes: dict[str, str] = {}
    description: str = ""
    control: bool = False


class KeptValidator(Struct, frozen=True):
    name: str
    mode: str
    metrics: tuple[str, ...]
    fingerprint: Digest


class KeptDifference(Struct, frozen=True):
    """Says how a cell differs from the reference, on the most tasks on which it differs alike."""

    files: list[tuple[str, str, int, int]]
    """Each file has a label, what became of it, and its lines added and removed."""
    keys: tuple[str, ...]
    tasks: int
    text: str
    """If a single file of text differs, this is the start of what was added to it."""


class Scenario(Record, kw_only=True):
    """The content of scenario.json: the scenario as it was when measures.json was last written."""

    file: str
    name: str
    title: str
    hypothesis: str
    tasks: dict[str, KeptTask]
    cells: dict[str, KeptCell]
    axes: dict[str, tuple[str, ...]]
    repetitions: int
    looks: tuple[int, ...]
    validators: list[KeptValidator]
    verdict: model.Verdict
    load: model.Limits
    overrides: dict[str, int | float]
    changed: dict[str, list[str]]
    """By cell, the scenario gave these inputs otherwise than the runs had them."""
    prompts: dict[Digest, str]
    """The report shows this start of each prompt."""
    differences: dict[str, KeptDifference]
    differences_of: Digest | None
    """The differences are those of the cells with this digest. It is None if an etalon was out of reach."""


class ArchivedExperiment(model.Experiment, frozen=True, kw_only=True):
    """An archive's own experiment can be read, and can neither launch nor score."""

    record: Scenario


def experiment_of(record: Scenario, folder_name: str, runs: Iterable[RunFolder]) -> ArchivedExperiment:
    inputs: dict[str, dict[str, model.Inputs]] = defaultdict(dict)
    for entry in runs:
        if entry.result and entry.run.task in record.tasks:
            inputs[entry.run.cell][entry.run.task] = entry.configuration.inputs
    as_they_are = "name title hypothesis axes repetitions looks verdict load overrides"
    return ArchivedExperiment(
        **{key: getattr(record, key) for key in as_they_are.split()},
        file=Path(record.file),
        folder_name=folder_name,
        tasks={
            key: model.Task(key, "", "", model.Judging(), None, t.title) for key, t in record.tasks.items()
        },
        cells={
            name: model.Cell(name, inputs[name], cell.axes, cell.description, cell.control)
            for name, cell in record.cells.items()
        },
        validators=tuple(
            model.Validator(v.name, v.mode, v.metrics, v.fingerprint) for v in record.validators
        ),
        machine=model.Machine(Path()),
        contents=model.Contents(),
        record=record,
    )
