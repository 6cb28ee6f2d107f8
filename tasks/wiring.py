"""The whole graph, and how doit is to run it."""

import atexit
import gc
import os
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from trysquare.measuring.launch import Launch

from . import collect, looks, measure, score
from .graph import Graph, Request, Step
from .reporter import Reporter


def namespace(graph: Graph) -> dict[str, Any]:
    # Steps and pandas make many objects and little garbage. Searching them for it is a sixth of a render.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Made here, where a refusal is ours to tell. Inside a creator, doit would print it as a traceback.
    steps = [*measure.steps(graph), *score.steps(graph), *collect.steps(graph), *_matrix(graph)]

    def task_graph() -> Iterator[Step]:
        yield from steps

    concurrency = graph.experiment.load.concurrency
    config = {
        "default_tasks": ["matrix"],
        # The archive is the only state. doit saves its database only when it ends, so could not be trusted.
        "backend": "sqlite3",
        "dep_file": ":memory:",
        "par_type": "thread",
        # `concurrency` counts agents. The other threads score meanwhile.
        "num_process": concurrency + max(concurrency, os.cpu_count() or 1),
        "continue": True,
        "verbosity": 0,
        "reporter": Reporter(graph),
    }
    return {"DOIT_CONFIG": config, "task_graph": task_graph}


def _matrix(graph: Graph) -> Iterator[Step]:
    """Preflight, a stage of runs up to each look, then the report. Without looks there is one stage.

    A `setup` step starts once the dependencies are done, without depending on them itself. So these follow
    each other here, while `doit render`, or one run asked for by name, leads to none of the others.
    """
    wanted = {run.id for run in graph.plan.wanted} | graph.plan.kept.keys()
    runs = [run for run in graph.scored_runs if run.id in wanted]
    kinds = ("score", "judge") if score.has_judge(graph) else ("score",)
    previous, last = "preflight", graph.experiment.repetitions
    for start, end in pairwise([0, *(graph.experiment.looks or [last])]):
        scores = [
            f"{kind}:{graph.name(run)}" for run in runs if start <= run.repetition < end for kind in kinds
        ]
        yield {
            "basename": "_stage",
            "name": str(end),
            "actions": None,
            "task_dep": [previous],
            "setup": scores,
        }
        previous = f"_stage:{end}"
        if end < last:
            yield looks.step(graph, end, after=previous)
            previous = f"look:{end}"
    doc = "measure what is missing, score it and render (the default)"
    yield {"basename": "matrix", "actions": None, "task_dep": [previous], "setup": ["render"], "doc": doc}


def execute(launch: Launch, step: str, **request: Any) -> int:
    """Run one step with all that it needs, as `doit` would. Returns the exit code."""
    from doit.cmd_base import ModuleTaskLoader
    from doit.doit_cmd import DoitMain

    graph = Graph(launch, Request(**request))
    try:
        return int(DoitMain(ModuleTaskLoader(namespace(graph)), config_filenames=()).run(["run", step]))
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
