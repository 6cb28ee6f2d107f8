"""Tabulates what the agent did differently from cell to cell. It describes the runs, and tests nothing."""

import posixpath
from collections.abc import Iterator
from statistics import fmean

from trysquare.agents import agent
from trysquare.agents.actions import Actions, simple_commands
from trysquare.archive.files import read_record
from trysquare.archive.records import Row, Transcript
from trysquare.report import numbers
from trysquare.report.analysis import Analysis
from trysquare.report.tables import TextTable

# Transcripts are long, so only this many are read.
_MOST_CELLS, _MOST_RUNS = 4, 30
_MOST_LINES = 8
_NOTABLE = 0.25
"""A line is shown if its cells are this far apart: in points for a share, and relatively for a mean."""
_WITH_A_VERB = {"git", "npm", "pnpm", "yarn", "npx", "bun", "uv", "poetry", "cargo", "go", "make", "python"}
_UNTELLING = {"cd", "echo", "export", "true", "head", "tail", "for", "do", "done", "if", "then", "else", "fi"}


def table(analysis: Analysis) -> tuple[str, TextTable]:
    """Return a legend and the table, for the reference and the cells that are furthest from it."""
    furthest = {
        gap.cell for gap in sorted(analysis.on_criterion, key=lambda g: -abs(g.gap))[: _MOST_CELLS - 1]
    }
    cells = [analysis.verdict.reference, *(cell for cell in analysis.others if cell in furthest)]
    rows = {cell: analysis.sample.rows_of[cell] for cell in cells} if furthest else {}
    # Rows go round by round, so the first of each cell are of the same tasks.
    most = min([_MOST_RUNS, *map(len, rows.values())])
    facts = [[dict(_facts(analysis, row)) for row in own[:most]] for own in rows.values()]
    lines = []
    for name in sorted({name for own in facts for run in own for name in run}):
        # A command that a transcript lacks was not run. Of a run without a transcript, nothing is known.
        known_by = "tool calls" if name.startswith("ran ") else name
        if all(values := [[run.get(name, False) for run in own if known_by in run] for own in facts]):
            lines.append(_line(name, values))
    shown = sorted((line for line in lines if line[0] >= _NOTABLE), key=lambda line: -line[0])[:_MOST_LINES]
    which = f"each cell's first {most} runs" if any(len(own) > most for own in rows.values()) else "all runs"
    legend = (
        f"The largest differences over {which}: a count of runs, or a mean. They are seen, and not tested."
    )
    return legend, TextTable(["", *cells], [texts for _, texts in shown])


def _line(name: str, values: list[list[float]]) -> tuple[float, list[str]]:
    """Return how far apart the cells are, and the table's line."""
    means = [fmean(own) for own in values]
    if isinstance(values[0][0], bool):
        return max(means) - min(means), [name, *(f"{sum(own)}/{len(own)}" for own in values)]
    places = min(1, numbers.decimals(means))
    return (max(means) - min(means)) / (max(means) or 1), [name, *(numbers.fixed(m, places) for m in means)]


def _facts(analysis: Analysis, row: Row) -> Iterator[tuple[str, float]]:
    for metric, value in row.metrics.items():
        if isinstance(value, bool) and metric != analysis.verdict.criterion:
            yield f"{metric} is true", value
    if row.usage and row.usage.turns is not None:
        yield "turns", row.usage.turns
    if not ((entry := analysis.archive.runs.get(row.id)) and entry.result):
        return
    yield "files changed", len(entry.result.changes)
    yield "lines changed", sum(change.lines for change in entry.result.changes)
    tools = agent(entry.configuration.inputs.cli).tools
    if tools.shell and (transcript := read_record(entry.session / "transcript.json", Transcript)):
        calls = [event for event in transcript.events if event.kind == "tool" and not event.by_subagent]
        yield "tool calls", len(calls)
        yield "failed tool calls", sum(call.failed for call in calls)
        for line in set(Actions(transcript, tools).commands):
            for words in simple_commands(line[:1000]):
                if (name := _program(words)) and name not in _UNTELLING:
                    yield f"ran {name}", True


def _program(words: list[str]) -> str:
    """Name a command by its program, and where that says little also by its verb, as in `npm test`."""
    name = posixpath.basename(words[0])
    name = "python" if name.startswith("python") else name
    if name not in _WITH_A_VERB:
        return name[:40]
    verbs = [word for word in words[1:4] if word.replace("-", "").isalnum() and not word.startswith("-")]
    verbs = verbs[: 2 if verbs[:1] in (["run"], ["exec"]) else 1]
    return " ".join([name, *["-m"] * (words[1:2] == ["-m"]), *verbs])[:40]
