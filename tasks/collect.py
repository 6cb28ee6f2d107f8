"""The free steps after scoring: collect and render."""

from collections.abc import Iterator

from trysquare import report
from trysquare.scoring.collect import collect, save

from .graph import Graph, Step


def steps(graph: Graph) -> Iterator[Step]:
    archive, reference = graph.archive, graph.request.reference
    # Only the runs that are paid for already: from here, no path may lead to a launch.
    scores = [f"score:{graph.name(run)}" for run in graph.scored_runs if run.id in graph.plan.kept]
    yield graph.step(
        "collect",
        _collect,
        graph,
        task_dep=scores,
        uptodate=[False],
        targets=[graph.target(archive.measures_file), graph.target(archive.state_file)],
        doc="gather the run folders into measures.json",
    )
    yield graph.step(
        "render",
        _render,
        graph,
        task_dep=["collect"],
        uptodate=[(_is_rendered, [graph])],
        targets=[graph.target(archive.synthesis(suffix, reference)) for suffix in (".md", ".html", ".json")],
        doc="rescore what is stale and write the synthesis; never launches an agent or a judge",
    )


def save_measures(graph: Graph) -> None:
    graph.measures = collect(graph.experiment, graph.archive)
    if graph.launch.taken:
        graph.launch.dirty = False
        save(graph.experiment, graph.archive, graph.measures)


def _collect(graph: Graph) -> None:
    graph.launch.screen.stop_bar()
    if not graph.archive.measures_only:
        graph.launch.take_existing()
    save_measures(graph)


def _is_rendered(graph: Graph) -> bool:
    request = graph.request
    try:
        measures = graph.measures or collect(graph.experiment, graph.archive)
        graph.rendered = not graph.refused and report.is_current(
            graph.experiment, measures, graph.archive, reference=request.reference, pages=request.pages
        )
    except Exception:
        # An exception here would abort doit. The action will meet it again, and tell it.
        graph.rendered = False
    return graph.rendered


def _render(graph: Graph) -> None:
    experiment, measures, archive, request = graph.experiment, graph.measures, graph.archive, graph.request
    if not measures:
        return
    if not report.is_current(experiment, measures, archive):
        archive.drop_reports()  # Whatever was made beside it is as old.
        if request.reference:
            report.write(experiment, measures, archive)
    report.write(experiment, measures, archive, reference=request.reference, pages=request.pages)
    graph.rendered = True
