"""The whole graph, and how doit is to run it."""

import os
from collections.abc import Iterator
from typing import Any

from trysquare.measuring.launch import Launch

from . import collect, measure, score
from .graph import Graph, Request, Step
from .reporter import Reporter


def namespace(graph: Graph) -> dict[str, Any]:
    def task_graph() -> Iterator[Step]:
        for module in (measure, score, collect):
            yield from module.steps(graph)
        yield from _matrix(graph)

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
    wanted = {run.id for run in graph.plan.wanted} | graph.plan.kept.keys()
    names = [graph.name(run) for run in graph.scored_runs if run.id in wanted]
    kinds = ("score", "judge") if score.has_judge(graph) else ("score",)
    scores = [f"{kind}:{name}" for name in names for kind in kinds]
    # A `setup` step starts once the dependencies are done, without depending on them itself. So scoring
    # follows preflight here, and rendering follows every run, while `doit render` leads to neither.
    yield {"basename": "_scored", "actions": None, "task_dep": ["preflight"], "setup": scores}
    doc = "measure what is missing, score it and render (the default)"
    yield {"basename": "matrix", "actions": None, "task_dep": ["_scored"], "setup": ["render"], "doc": doc}


def execute(launch: Launch, step: str, **request: Any) -> int:
    """Run one step with all that it needs, as `doit` would. Returns the exit code."""
    from doit.cmd_base import ModuleTaskLoader
    from doit.doit_cmd import DoitMain

    graph = Graph(launch, Request(**request))
    try:
        return int(DoitMain(ModuleTaskLoader(namespace(graph)), config_filenames=()).run(["run", step]))
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
