"""Keeps the scenario in its archive, so that the archive can be read without it."""

from collections.abc import Callable
from contextlib import suppress

from trysquare.archive.scenario import KeptCell, KeptDifference, KeptTask, KeptValidator, Scenario
from trysquare.errors import Refusal
from trysquare.plan.cell_differences import CellDifferences, commonest
from trysquare.plan.changes import changed_inputs, pin
from trysquare.plan.plan import Plan
from trysquare.plan.scores import judged
from trysquare.spec.model import Digest, digest

_TEXT_LENGTH = 1500
Redact = Callable[[str], str]


def keep_scenario(plan: Plan, redact: Redact) -> None:
    """Write scenario.json. Names stay as they are, since the runs go by them, and other text is redacted."""
    experiment, archive, before = plan.experiment, plan.archive, None
    with suppress(Refusal):  # A damaged one is simply made again.
        before = archive.read_scenario()
    cells, tasks = experiment.cells, judged(experiment)
    prompts = sorted({inputs.prompt for cell in cells.values() for inputs in cell.inputs.values()})
    differences, differences_of = _differences(plan, before, redact)
    record = Scenario(
        file=experiment.file.name,
        name=experiment.name,
        title=redact(experiment.title),
        hypothesis=redact(experiment.hypothesis),
        tasks={task.id: KeptTask(redact(task.title), tasks[task.id]) for task in experiment.tasks.values()},
        cells={name: KeptCell(c.axes, redact(c.description), c.control) for name, c in cells.items()},
        axes=experiment.axes,
        repetitions=experiment.repetitions,
        looks=experiment.looks,
        validators=[KeptValidator(v.name, v.mode, v.metrics, v.fingerprint) for v in experiment.validators],
        verdict=experiment.verdict,
        load=experiment.load,
        overrides=experiment.overrides,
        changed=changed_inputs(experiment, (entry for entry in archive.runs.values() if entry.result)),
        prompts={key: redact(experiment.contents.text(key))[:_TEXT_LENGTH] for key in prompts},
        differences=differences,
        differences_of=differences_of,
    )
    archive.write_scenario(record)


def _differences(
    plan: Plan, before: Scenario | None, redact: Redact
) -> tuple[dict[str, KeptDifference], Digest | None]:
    """Return how the cells differ. That takes the repositories, so what is known is not asked again."""
    experiment = plan.experiment
    if experiment.verdict.sections:  # An ablation compares no cell.
        return {}, None
    paid = (entry for entry in plan.archive.runs.values() if entry.result)
    commits = vars(plan).get("commits", {}) | dict(map(pin, paid))
    inputs = {name: cell.inputs for name, cell in experiment.cells.items()}
    key = digest([experiment.verdict.reference, inputs, sorted(commits.items())])
    if before and before.differences_of == key:
        return before.differences, key
    found: CellDifferences | None = vars(plan).get("differences")  # A launch has them from its plan.
    if not found or len(found.seen) < len(experiment.tasks):
        try:
            found = CellDifferences(experiment, commits)
        except Refusal:
            return {}, None
    if len(found.seen) < len(experiment.tasks):
        return {}, None
    kept = {}
    for cell, kinds in found.from_reference.items():
        difference, tasks = commonest(kinds)
        files = [(redact(file.label), file.how, file.added, file.removed) for file in difference.files]
        text = redact(difference.files[0].text) if len(files) == 1 else ""
        kept[cell] = KeptDifference(files, difference.keys, len(tasks), text[:_TEXT_LENGTH])
    return kept, key
