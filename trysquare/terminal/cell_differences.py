"""The lines of the plan and of `validate` that say how the cells differ."""

from collections.abc import Iterator

from trysquare.plan.cell_differences import CellDifferences, Difference, commonest
from trysquare.report.text import listed, plain
from trysquare.validators.behaviour import tests_of
from trysquare.wording import counted

_MOST_CELLS, _MOST_FILES, _MOST_TASKS = 12, 8, 12
_INDENT = " " * 13


def difference_lines(differences: CellDifferences) -> Iterator[str]:
    return map(plain, (*_from_reference(differences), *_warnings(differences)))


def _from_reference(differences: CellDifferences) -> Iterator[str]:
    experiment, cells = differences.experiment, list(differences.from_reference.items())
    if experiment.verdict.sections:  # An ablation compares no cell with the reference.
        return
    for cell, kinds in cells[:_MOST_CELLS]:
        difference, tasks = commonest(kinds)
        others = " (otherwise on the rest)" * (sum(map(any, kinds)) > 1)
        share = f", on {len(tasks)} of {len(experiment.tasks)} tasks{others}" * (
            len(tasks) < len(experiment.tasks)
        )
        yield f"  differs    {cell!r} from {experiment.verdict.reference!r}{share}: {_summary(difference)}"
        for change in difference.files[:_MOST_FILES]:
            yield f"{_INDENT}{change.how:<8}{change.label} (+{change.added} -{change.removed})"
        if more := difference.files[_MOST_FILES:]:
            yield f"{_INDENT}and {counted(len(more), 'more file')}"
    if cells[_MOST_CELLS:]:
        yield f"{_INDENT}and {counted(len(cells) - _MOST_CELLS, 'more cell')}"


def _summary(difference: Difference) -> str:
    files, parts = difference.files, [", ".join(difference.keys)]
    if files:
        lines = f"+{sum(file.added for file in files):,} -{sum(file.removed for file in files):,} lines"
        tokens = sum(file.tokens for file in files)
        parts.append(f"{counted(len(files), 'file')}, {lines}, about {tokens:+,} tokens")
    return "; ".join(filter(None, parts)) or "in nothing"


def _warnings(differences: CellDifferences) -> Iterator[str]:
    experiment = differences.experiment
    for (first, second), tasks in differences.twins.items():
        yield (
            f"! EQUAL: {first!r} and {second!r} give the agent the same on {len(tasks)} of "
            f"{counted(len(experiment.tasks), 'task')}: {listed(map(repr, tasks), _MOST_TASKS)}."
        )
    for task, names in differences.giveaways.items():
        for cells in dict.fromkeys(map(tuple, names.values())):
            told = listed((name for name in names if tuple(names[name]) == cells), 5)
            yield (
                f"! GIVEN AWAY: the solution of {f'the task {task!r}' if task else 'the task'} introduces "
                f"{told}, which only the agent files of {listed(map(repr, cells), 5)} mention. "
                "Leave the task out, or take the files from before its fix."
            )
    for cell, text in differences.obstacles:
        yield f"! In the cell {cell!r}, {text}."
    if len(differences.seen) == len(experiment.tasks):
        for validator in experiment.validators:
            for metric, (kind, name) in tests_of(validator).items():
                if kind in ("skill", "subagent") and (kind, name) not in differences.offers:
                    yield f"! The metric {metric!r} tests the {kind} {name!r}, which no cell's files hold."
