"""Scoring: free for checks and scripts, paid for a judge."""

from collections.abc import Callable, Iterator

from trysquare.archive.run_folder import RunFolder
from trysquare.scoring.fingerprints import FREE
from trysquare.scoring.judge import Judges
from trysquare.scoring.scorer import Scorer

from .graph import Graph, Step


def steps(graph: Graph) -> Iterator[Step]:
    scorer, judges = Scorer(graph.launch, force=graph.request.rescore), Judges(graph.launch)
    yield {"basename": "score", "name": None, "doc": "run the free validators on each run's patch"}
    yield from _steps(graph, "score", FREE, scorer.due, scorer.score, [])
    if has_judge(graph):
        yield {"basename": "judge", "name": None, "doc": "ask the judge; an answer is never paid for again"}
        graph.spending.judges = judges.judge
        yield from _steps(graph, "judge", ("judge",), judges.due, graph.spending.judge, ["preflight"])


def has_judge(graph: Graph) -> bool:
    return any(validator.judge for validator in graph.experiment.validators)


def _steps(
    graph: Graph,
    basename: str,
    modes: tuple[str, ...],
    due: Callable[[RunFolder], object],
    work: Callable[[RunFolder], None],
    after: list[str],
) -> Iterator[Step]:
    validators = [validator.name for validator in graph.experiment.validators if validator.mode in modes]

    for run in graph.scored_runs:
        entry, name, measured = graph.launch.entry(run), graph.name(run), run.id in graph.plan.kept
        yield graph.step(
            basename,
            lambda run: work(graph.launch.entry(run)),
            run,
            name=name,
            task_dep=after if measured else [f"measure:{name}"],
            uptodate=[measured and not due(entry)],
            targets=[graph.target(entry.score_file(validator)) for validator in validators],
        )
