"""Says how far a suite's claims reach, which tasks they hang on, and which tasks to review."""

from collections.abc import Iterator

from trysquare.report.analysis import COST_NAMES, Analysis
from trysquare.report.spend_reach import spend_reach
from trysquare.report.text import listed, quoted
from trysquare.stats.claims import counts, main_tasks
from trysquare.stats.gaps import Gap
from trysquare.stats.levels import unsolved_tasks
from trysquare.stats.sample import Measure
from trysquare.wording import counted


def reach(analysis: Analysis) -> Iterator[str]:
    if not (analysis.sample.tasks and analysis.means):
        return
    outcomes = [gap for gap in analysis.claims if gap.measure not in COST_NAMES]
    if analysis.on_these_tasks:
        tasks = counted(len(analysis.sample.tasks), "task")
        yield f"This finding is about these {tasks}."
        if names := [_name(gap) for gap in outcomes if gap.wider]:
            yield f"Also shown for similar tasks: {listed(names, 8)}."
    else:
        yield "This finding is about similar tasks, of which the suite is taken to be a sample."
    if outcomes != analysis.claims:
        yield spend_reach(analysis)


def beyond_reach(analysis: Analysis) -> Iterator[str]:
    """Name the claims that hold on these tasks and are not shown for similar ones."""
    names = [_name(gap) for gap in analysis.claims if gap.measure not in COST_NAMES and not gap.wider]
    if names and analysis.on_these_tasks:
        yield f"The gap may not hold on other tasks like these: {listed(names, 8)}."


def few_tasks_behind(analysis: Analysis) -> Iterator[str]:
    """Name the one or two tasks that make up most of a claimed gap on the criterion or the main cost."""
    sample = analysis.sample
    main = {measure.name: measure for measure in (sample.criterion, sample.spend) if measure}
    for gap in analysis.claims if sample.tasks else ():
        if gap.measure in main and (tasks := _behind(analysis, gap, main[gap.measure])):
            yield f"Most of the gap of {_name(gap)} comes from {listed(tasks)}."


def to_review(analysis: Analysis) -> Iterator[str]:
    if tasks := [quoted(analysis.title(task)) for task in unsolved_tasks(analysis.sample)]:
        yield (
            f"No run passed {counted(len(tasks), 'task')}: {listed(tasks, 20)}. Review "
            f"{'them' if tasks[1:] else 'it'}: a prompt may leave out what its tests ask for."
        )


def _behind(analysis: Analysis, gap: Gap, measure: Measure) -> list[str]:
    sides = counts(analysis.behind(gap.cell), gap.cell, measure)[0]
    return [quoted(analysis.title(task)) for task in main_tasks(sides)]


def _name(gap: Gap) -> str:
    return f"{quoted(gap.cell)} on {COST_NAMES.get(gap.measure, gap.measure)}"
