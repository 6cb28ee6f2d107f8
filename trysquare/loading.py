"""Turns the user's files into an Experiment."""

import os
import re
from pathlib import Path
from typing import Any

from trysquare.agents.files.sources import Sources
from trysquare.archive.folder import Archive
from trysquare.archive.scenario import experiment_of
from trysquare.errors import Refusal, suggestion
from trysquare.spec.cells import Cells
from trysquare.spec.config import load_config
from trysquare.spec.looks import check_looks
from trysquare.spec.model import Contents, Experiment, Limits, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import ScenarioFile
from trysquare.spec.strict import convert, read_toml
from trysquare.spec.tasks import load_tasks
from trysquare.spec.verdict import Matrix, load_verdict
from trysquare.validators import load_validators

MOST_RUNS = 100_000


def load(
    path: Path,
    config: Path | None = None,
    *,
    repetitions: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> Experiment:
    """Read and check every file, without changing anything."""
    path = path / "scenario.toml" if path.is_dir() else path
    file = convert(read_toml(path, "scenario"), ScenarioFile, path)
    settings = load_config(path.parent, config)
    defaults, protocol = settings.defaults, file.protocol
    reader = Reader(path, Contents())

    task_defaults = load_tasks(file, reader)
    tasks = {name: entry.task for name, entry in task_defaults.items()}
    cells = Cells(file, reader, settings.machine)
    drafts = cells.grid.drafts()
    count = repetitions or protocol.repetitions
    if (runs := count * len(drafts) * len(tasks)) > MOST_RUNS:
        raise reader.refuse(
            "[protocol] repetitions", f"makes {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer."
        )

    reference = file.verdict.reference
    if isinstance(reference, dict):
        reference = cells.grid.name(reference, "[verdict] reference")
    if reference not in (names := [draft.name for draft in drafts]):
        raise reader.refuse(
            "[verdict] reference", f"names no cell: {reference!r}. {suggestion(reference, names)}"
        )
    validators = load_validators(file, tasks.values(), reader)

    looks = check_looks(file, validators, reader)

    with Sources(settings.machine, reader.contents) as sources:
        built = cells.build(drafts, task_defaults, sources)

    name, hypothesis = file.scenario.name or path.stem, file.scenario.hypothesis
    etalon = tasks[""].etalon if "" in tasks else "suite"
    overrides = {"repetitions": repetitions, "concurrency": concurrency, "timeout": timeout}
    return Experiment(
        file=Path(os.path.abspath(path)),  # noqa: PTH100
        name=name,
        title=file.scenario.title or name,
        hypothesis=reader.file_text(hypothesis, "[scenario] hypothesis") if hypothesis else "",
        folder_name=_folder_name(f"{name}_{etalon}_{file.agent.provider}_{file.agent.model}") + f"_n{count}",
        tasks=tasks,
        cells=built,
        axes=cells.grid.axes,
        repetitions=count,
        # The looks were planned for the scenario's own count. Any other, such as a pilot's, runs in full.
        looks=looks if count == protocol.repetitions else (),
        validators=validators,
        verdict=load_verdict(
            file.verdict, reference, Matrix(names, tasks, count), validators, defaults, reader
        ),
        load=Limits(
            concurrency or protocol.concurrency or defaults.concurrency,
            _tidy(timeout or protocol.timeout or defaults.timeout),
            protocol.attempts or defaults.attempts,
            _tidy(defaults.stream_limit),
        ),
        overrides={key: _tidy(value) for key, value in overrides.items() if value},
        prompt_feedback=file.task.prompt_feedback,
        machine=settings.machine,
        contents=reader.contents,
    )


def open_matrix(
    scenario: Path, out: Path | None, config: Path | None, **overrides: Any
) -> tuple[Experiment, Archive]:
    """Return the experiment and its archive, which lies in `out` or else in `out/` beside the scenario."""
    experiment = load(scenario, config, **overrides)
    return experiment, Archive.of(experiment, out or experiment.file.parent / "out")


def open_matrix_or_archive(
    where: Path, out: Path | None, config: Path | None, repetitions: int | None
) -> tuple[Experiment, Archive]:
    """Do as `open_matrix` does, or for an archive's folder return the experiment that it holds."""
    has_no_scenario = where.is_dir() and not (where / "scenario.toml").exists()
    if not (has_no_scenario and (archive := Archive.at(where))):
        return open_matrix(where, out, config, repetitions=repetitions)
    if out or config or repetitions:
        raise Refusal(f"{where} is an archive, and -o, --config and --repetitions are for a scenario.")
    if archive.measures_only:
        raise Refusal(
            f"{archive.folder} holds measures alone, which do not say what to compare. "
            "Give their scenario instead, with -o for the folder above this one."
        )
    if not (record := archive.read_scenario()):
        raise Refusal(
            f"{archive.folder} has no scenario.json, which earlier releases did not write. Without it, only "
            "`status`, `compare` and `trysquare.load` read the folder. To add it, run `trysquare render` "
            "once on its scenario, which launches nothing."
        )
    return experiment_of(record, archive.folder.name, archive.runs.values()), archive


def _folder_name(text: str) -> str:
    """Return a safe name for the archive. Existing archives are found by it, so the rule cannot change."""
    name = re.sub(r"[/\\\s\x00-\x1f=*]|^\.", "-", text)
    return name if len(name.encode()) <= 230 else f"{name[:50]}-{digest(name)[:8]}"


def _tidy(number: float) -> int | float:
    return int(number) if number == int(number) else number
