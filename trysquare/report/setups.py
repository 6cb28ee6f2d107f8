"""Says how each cell's set-up differed from the reference's, as the runs had them."""

from collections import defaultdict

from trysquare.archive.scenario import KeptDifference
from trysquare.plan.cell_differences import differing_keys
from trysquare.report.analysis import Analysis
from trysquare.report.text import listed, quoted, shortened
from trysquare.spec.model import Inputs
from trysquare.wording import counted

_MOST_CELLS, _MOST_FILES = 6, 5
_WITH_VALUES = {"cli": "agent", "provider": "provider", "model": "model", "thinking": "thinking"}
_PLAIN = {
    "context": "rules",
    "context_append": "rules",
    "agent_files": "agent files",
    "harness": "skills, subagents or tools",
    "system": "system prompt",
}


def differences(analysis: Analysis) -> dict[str, str]:
    """Return a clause for each cell whose runs, and the reference's, record their inputs."""
    inputs: dict[str, dict[str, Inputs]] = defaultdict(dict)
    for entry in analysis.paid:
        inputs[entry.run.cell][entry.run.task] = entry.configuration.inputs
    reference, record, found = analysis.verdict.reference, analysis.scenario, {}
    # What the scenario says of its files holds only for runs that had those files.
    fits = record and record.verdict.reference == reference and reference not in analysis.changed
    kept = record.differences if record and fits else {}
    for cell in [] if analysis.verdict.sections else analysis.others:
        both = sorted(inputs[cell].keys() & inputs[reference].keys())
        if pairs := [(inputs[reference][task], inputs[cell][task]) for task in both]:
            difference = None if cell in analysis.changed else kept.get(cell)
            found[cell] = _clause(pairs, difference, len(analysis.experiment.tasks))
    return found


def sentences(clauses: dict[str, str]) -> list[str]:
    cells = list(clauses)
    found = [f"{quoted(cell)}: {clauses[cell]}." for cell in cells[:_MOST_CELLS]]
    if more := cells[_MOST_CELLS:]:
        found.append(f"And {counted(len(more), 'more cell')}, under “Cells” in the report.")
    return found


def descriptions(analysis: Analysis, clauses: dict[str, str]) -> dict[str, str]:
    """Return what there is to say of each cell: the scenario's own words, and how it differed."""
    own = {name: cell.description for name, cell in analysis.experiment.cells.items()}
    texts = {c: " · ".join(filter(None, (own.get(c), clauses.get(c)))) for c in analysis.sample.cells}
    return {cell: text for cell, text in texts.items() if text}


def _clause(pairs: list[tuple[Inputs, Inputs]], kept: KeptDifference | None, tasks: int) -> str:
    keys = set(kept.keys) if kept else {key for pair in pairs for key in differing_keys(*pair)}
    before, after = pairs[0]
    parts = [
        f"{name} {getattr(after, key)} instead of {getattr(before, key)}"
        for key, name in _WITH_VALUES.items()
        if key in keys and getattr(after, key) != getattr(before, key)
    ]
    if kept and kept.files:
        text = f": {quoted(shortened(' '.join(kept.text.split()), 80))}" * bool(kept.text.strip())
        files = (
            f"{name} {how} (+{added} -{removed} lines{text})" for name, how, added, removed in kept.files
        )
        parts.append(
            listed(files, _MOST_FILES) + f", on {kept.tasks} of {tasks} tasks" * (kept.tasks < tasks)
        )
    others = sorted({_PLAIN.get(key, key) for key in keys - _WITH_VALUES.keys() - {"edition"}})
    parts += [f"different {listed(others)}"] if others else []
    return "; ".join(parts) or "nothing that the agent is given"
