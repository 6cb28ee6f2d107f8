"""The steps that lead to a paid run: preflight, source and measure."""

from collections.abc import Iterator
from itertools import groupby

from trysquare.report.planning import reach_line
from trysquare.scoring.judge import Judges
from trysquare.spec.model import Run
from trysquare.workspace.source import source_folder

from .collect import save_measures
from .graph import Graph, Step


def steps(graph: Graph) -> Iterator[Step]:
    yield graph.step(
        "preflight", _preflight, graph, doc="show the plan, and refuse what should not be paid for"
    )
    yield {"basename": "source", "name": None, "doc": "clone each repository at its etalon"}
    yield from _sources(graph)

    # doit releases the steps that wait on one dependency in any order. A chain of gates, one for each
    # round of cells, keeps the starts interleaved. A gate has no action, so it is no barrier.
    gates: dict[str, list[str]] = {}
    previous = ["source"]
    for number, (_, runs) in enumerate(
        groupby(graph.plan.unmeasured, lambda run: (run.repetition, run.task))
    ):
        yield {"basename": "_round", "name": str(number), "actions": None, "task_dep": previous}
        previous = [f"_round:{number}"]
        gates |= dict.fromkeys((run.id for run in runs), previous)

    yield {
        "basename": "measure",
        "name": None,
        "doc": "launch the agent; a finished run is never launched again",
    }
    for run in graph.plan.runs:
        # No file_dep: a changed input must be refused, never rebuilt. No clean: nothing deletes a paid run.
        yield graph.step(
            "measure",
            _measure,
            graph,
            run,
            name=graph.name(run),
            task_dep=gates.get(run.id, []),
            uptodate=[run.id in graph.plan.kept or (_is_measured, [graph, run])],
            targets=[graph.target(graph.launch.entry(run).result_file)],
        )


def _sources(graph: Graph) -> Iterator[Step]:
    machine, needed, targets = graph.experiment.machine, {run.task for run in graph.plan.wanted}, set()
    for task in graph.experiment.tasks.values():
        folder = source_folder(machine.workdir, task.repo, machine.repos.get(task.repo, ""), task.etalon)
        yield graph.step(
            "source",
            graph.measurer.fetch,
            task.id,
            name=graph.task_names[task.id] or "etalon",
            task_dep=["preflight"],
            uptodate=[task.id not in needed],
            targets=[str(folder)] if task.id in needed and folder not in targets else [],
        )
        targets.add(folder)


def _preflight(graph: Graph) -> None:
    try:
        graph.measurer.preflight(Judges(graph.launch).check(graph.plan), reach_line(graph.plan))
    except Exception:
        graph.refused = True
        raise
    if graph.plan.wanted:
        save_measures(graph)  # So that `status` knows the whole matrix from the start.
        graph.show_progress()


def _is_measured(graph: Graph, run: Run) -> bool:
    if graph.launch.entry(run).result:
        return True
    if not graph.plan.horizon.allows(run):
        graph.held.append(run)
        return True
    graph.measurer.admission.queue(run)
    return False


def _measure(graph: Graph, run: Run) -> None:
    if graph.plan.horizon.allows(run):
        graph.launched.add(run)
    graph.measurer.measure(run)
