"""Experiments and archives made in memory, with no agent."""

import json
import random
from pathlib import Path

from trysquare import report
from trysquare.archive.files import write_record
from trysquare.archive.folder import Archive
from trysquare.archive.records import Conditions, Configuration, Measures, Result, Row, Transcript, Usage
from trysquare.plan import kept_scenario
from trysquare.plan.plan import LaunchOptions, Plan
from trysquare.spec.model import (
    Cell,
    Contents,
    Experiment,
    Inputs,
    Judging,
    Machine,
    Run,
    Task,
    Validator,
    Verdict,
    digest,
)

CONDITIONS = Conditions("c0ffee" * 6 + "c0ff", "command", "1.0", "bwrap", 3, 120)


def inputs(prompt="p", **changes):
    given = {"repo": "app", "etalon": "v1", "cli": "command", "provider": "scripted", "model": "m"}
    return Inputs(**given | {"thinking": "off", "prompt": digest(prompt.encode())} | changes)


def row(cell, repetition=0, task=None, tokens=1000, duration=10.0, cost=None, **metrics):
    return Row(
        id=digest(["made", cell, task or "", repetition])[:16],
        cell=cell,
        task=task,
        repetition=repetition,
        usage=Usage(input=tokens, output=tokens // 10, turns=3, cost=cost),
        duration=duration,
        metrics=metrics,
        ending="finished",
    )


def cell(name, passed, runs, task=None, **more):
    return [row(name, n, task, tests=n < passed, **more) for n in range(runs)]


def noisy(rates, repetitions, tasks=(None,), seed=1):
    """Interleaved rows whose cells pass at these rates, and cost more the more they pass."""
    chance, rows = random.Random(seed), []
    ease = {task: chance.uniform(-0.5, 0.5) if task else 0 for task in tasks}
    for repetition in range(repetitions):
        for task in tasks:
            for name, rate in rates.items():
                tokens = int(chance.lognormvariate(9 + rate + ease[task], 0.3))
                duration = round(tokens / 300 * chance.uniform(0.7, 1.3), 2)
                passed = chance.random() < rate + ease[task]
                made = row(name, repetition, task, tokens, duration, tokens * 4e-6, tests=passed)
                made.usage = Usage(
                    tokens, 0, 0, chance.randint(500, 3000), chance.randint(3, 12), 0, tokens * 4e-6
                )
                made.reasons = {} if passed else {"tests": chance.choice(["test_a failed", "test_b failed"])}
                rows.append(made)
    return rows


def experiment(rows, axes=None, title="A scripted experiment", hypothesis="", looks=(), **verdict):
    names = list(dict.fromkeys(r.cell for r in rows))
    tasks = {r.task or "": Task(r.task or "", "app", "v1", Judging()) for r in rows}
    metrics = tuple(dict.fromkeys(metric for r in rows for metric in r.metrics))
    return Experiment(
        file=Path("scenario.toml"),
        name="made",
        title=title,
        hypothesis=hypothesis,
        folder_name="made",
        tasks=tasks,
        cells={
            name: Cell(
                name,
                dict.fromkeys(tasks, inputs(name)),
                dict(zip(axes, name.split(" / "), strict=True)) if axes else {},
            )
            for name in names
        },
        axes=axes or {},
        repetitions=looks[-1] if looks else max(r.repetition for r in rows) + 1,
        looks=looks,
        validators=(Validator("checks", "checks", metrics, "f"),),
        verdict=Verdict(**{"criterion": "tests", "reference": names[0], "draws": 2000} | verdict),
        machine=Machine(Path("work")),
        contents=Contents(),
    )


def measures(rows, **more):
    conditions = {r.id: CONDITIONS for r in rows if r.state != "missing"}
    complete = all(r.state == "valid" for r in rows)
    return Measures(**{"rows": rows, "complete": complete, "conditions": conditions} | more)


def archive(folder, rows, patch=b"", events=(), conditions=CONDITIONS, **changes):
    """With a run folder for each row."""
    made = Archive(folder)
    for r in rows:
        run = Run(r.id, r.cell, r.repetition, r.task or "")
        entry = made.new_run_folder(run, None)
        entry.session.mkdir(parents=True)
        entry.patch.write_bytes(patch)
        write_record(entry.session / "transcript.json", Transcript(events=list(events)))
        result = Result(run, "finished", "", r.usage, r.duration, 1, digest(patch), [])
        contents = Contents()
        contents.add(r.cell.encode())
        made.keep_inputs(inputs(r.cell), contents)
        write_record(
            entry.folder / "configuration.json", Configuration(conditions, inputs(r.cell, **changes))
        )
        write_record(Path(entry.result_file), result)
    made.write_rows(rows)
    return made


def keep_scenario(experiment, archive, redact=str):
    """Each cell's prompt is its name."""
    for name in experiment.cells:
        experiment.contents.add(name.encode())
    kept_scenario.keep_scenario(Plan(experiment, archive, LaunchOptions()), redact)


class Written:
    """A report, written and read back."""

    def __init__(self, folder, rows, facts=None, **settings):
        self.archive = Archive(folder)
        self.experiment, self.measures = experiment(rows, **settings), measures(rows, **facts or {})
        report.write(self.experiment, self.measures, self.archive)
        self.md, self.html = (self.archive.synthesis(suffix).read_text() for suffix in (".md", ".html"))
        self.json = json.loads(self.archive.synthesis(".json").read_text())
        self.finding, self.caveats = " ".join(self.json["finding"]), " ".join(self.json["caveats"])
        self.claims = {(c["cell"], c["measure"], c["direction"]) for c in self.json["claims"]}

    def mean(self, cell, measure="tests"):
        return self.gap(cell, measure, "means")

    def gap(self, cell, measure="tests", table="gaps"):
        [found] = [gap for gap in self.json[table] if (gap["cell"], gap["measure"]) == (cell, measure)]
        return found
