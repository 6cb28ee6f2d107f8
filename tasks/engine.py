"""Handing the graph to doit."""

import os
from collections.abc import Iterator
from typing import Any

from trysquare.launch.launch import Launch

from .graph import Graph, Step
from .reporter import Reporter


def namespace(graph: Graph) -> dict[str, Any]:
    """Return what a dodo file would define."""
    # The steps are made here, where a refusal is ours to tell. In a creator, doit would print a traceback.
    steps = list(graph.steps())

    def task_graph() -> Iterator[Step]:
        yield from steps

    concurrency = graph.launch.experiment.load.concurrency
    config = {
        "default_tasks": ["matrix"],
        # The archive is the only state. doit saves its database only when it ends, so could not be trusted.
        "backend": "sqlite3",
        "dep_file": ":memory:",
        "par_type": "thread",
        # `concurrency` counts paid calls. The other threads score meanwhile.
        "num_process": concurrency + max(concurrency, os.cpu_count() or 1),
        "continue": True,
        "verbosity": 0,
        "reporter": Reporter(graph),
    }
    return {"DOIT_CONFIG": config, "task_graph": task_graph}


def execute(
    launch: Launch, *words: str, reference: str | None = None, pages: bool = False, announced: bool = False
) -> int:
    """Do what `doit run WORDS` would, and return its exit code."""
    # A dry run imports this module too, and needs no doit.
    from doit.cmd_base import ModuleTaskLoader
    from doit.doit_cmd import DoitMain

    if launch.archive.exists:
        launch.lock()
    loader = ModuleTaskLoader(namespace(Graph(launch, reference, pages, announced)))
    try:
        return int(DoitMain(loader, config_filenames=()).run(["run", *words]))
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
