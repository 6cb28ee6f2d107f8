"""The planned looks: between two stages of runs, decide which cells go on."""

from trysquare.archive.records import Stop
from trysquare.measuring import wording
from trysquare.scoring.collect import collect

from .graph import Graph, Step


def step(graph: Graph, look: int, after: str) -> Step:
    taken = not any(map(graph.plan.horizon.due, (n for n in graph.experiment.looks if n <= look)))
    return graph.step("look", _take, graph, look, name=str(look), task_dep=[after], uptodate=[taken])


def _take(graph: Graph, look: int) -> None:
    experiment, horizon = graph.experiment, graph.plan.horizon
    if not (due := horizon.due(look)):
        return
    from trysquare.stats.looks import verdict_at

    rows = [row for row in collect(experiment, graph.archive).rows if row.repetition < look]
    # A look waits for every run before it, so that a broken launch decides as an unbroken one would.
    waiting = {row.cell for row in rows if row.state != "valid"}
    cells = [cell for cell in due if not waiting & {cell, experiment.verdict.reference}]
    stops = [Stop(cell, look, why) for cell in cells if (why := verdict_at(experiment, rows, cell, look))]
    if cells:
        graph.launch.changing()
        horizon.note(look, cells, stops)
    for stop in stops:
        graph.launch.screen.say(f"--  stopped {wording.stop_line(stop)}")
    if stops:
        graph.show_progress()
