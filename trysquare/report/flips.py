"""Finds the tasks that went differently from cell to cell, with a passing and a failing run of each."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from trysquare.archive.files import read_record
from trysquare.archive.records import Row, Transcript
from trysquare.report import numbers
from trysquare.report.analysis import Analysis
from trysquare.report.pages import diff_excerpt
from trysquare.report.text import listed, quoted, shortened
from trysquare.spec.model import Verdict
from trysquare.stats.levels import pass_or_fail
from trysquare.wording import counted

_MOST_TASKS = 8
_DIFF_LINES, _DIFF_WIDTH, _TEXT = 24, 160, 400


class Example(NamedTuple):
    heading: str
    facts: dict[str, str]
    diff: list[tuple[str, str]]
    """Each line has a style and a text."""
    link: str | None


class Flip(NamedTuple):
    title: str
    scores: str
    prompt: str
    failures: list[str]
    examples: tuple[Example, Example]
    """The run that passed comes first."""


class _Outcomes(NamedTuple):
    """Holds one cell's runs of one task, by their position among the rows."""

    cell: str
    passed: list[int]
    failed: list[int]

    @property
    def runs(self) -> int:
        return len(self.passed) + len(self.failed)

    @property
    def share(self) -> float:
        return len(self.passed) / self.runs


def flips(analysis: Analysis, link_of: Callable[[int], str | None]) -> tuple[str, list[Flip]]:
    """Return a sentence on how many tasks went differently, and those with the widest gaps."""
    pairs = _pairs(analysis) if analysis.compared and pass_or_fail(analysis.sample) else {}
    widest = sorted(pairs, key=lambda task: -abs(pairs[task][0].share - pairs[task][1].share))
    found = [_flip(analysis, task, *pairs[task], link_of) for task in widest[:_MOST_TASKS]]
    if not (tasks := analysis.sample.tasks):
        return "The reference, and the cell that is furthest from it. Two runs are only examples.", found
    more = f", and these {_MOST_TASKS} the most" * (len(pairs) > _MOST_TASKS)
    count = f"{len(pairs)} of {counted(len(tasks), 'task')}"
    return f"{count} went differently{more}. Any one task may differ by chance.", found


def _pairs(analysis: Analysis) -> dict[str, tuple[_Outcomes, _Outcomes]]:
    """Return, for each task with a gap, the reference and the cell that is furthest from it."""
    verdict = analysis.verdict
    by_task: dict[str, dict[str, _Outcomes]] = defaultdict(dict)
    for position, row in enumerate(analysis.measures.rows):
        value, cells = row.metrics.get(verdict.criterion), by_task[row.task or ""]
        kept = value is not None and all(row.metrics.get(metric) is True for metric in verdict.validity)
        if kept or verdict.better:  # As in the score, a run that was left out counts against its cell.
            own = cells.get(row.cell) or cells.setdefault(row.cell, _Outcomes(row.cell, [], []))
            (own.passed if kept and value == (verdict.better != "lower") else own.failed).append(position)
    pairs = {}
    for task, cells in by_task.items():
        if reference := cells.get(verdict.reference):
            gaps = {name: abs(own.share - reference.share) for name, own in cells.items()}
            if gaps[furthest := max(gaps, key=gaps.__getitem__)]:
                pairs[task] = reference, cells[furthest]
    return pairs


def _flip(
    analysis: Analysis, task: str, reference: _Outcomes, cell: _Outcomes, link_of: Callable[[int], str | None]
) -> Flip:
    rows, verdict = analysis.measures.rows, analysis.verdict
    worse, better = sorted((reference, cell), key=lambda side: side.share)
    # A reason's first line names the tests that failed.
    firsts = {at: _reason(rows[at], verdict).partition("\n")[0] for at in worse.failed}
    commonest = Counter(filter(None, firsts.values())).most_common(3)
    failing = next((at for at, line in firsts.items() if commonest and line == commonest[0][0]), None)
    positions = {"Passed": better.passed[0], "Failed": worse.failed[0] if failing is None else failing}
    prompts = [_prompt(analysis, rows[at]) for at in positions.values()]
    shared = prompts[0] if prompts[0] == prompts[1] else ""
    passed, failed = (
        _example(analysis, rows[at], word, "" if shared else prompt, link_of(at))
        for (word, at), prompt in zip(positions.items(), prompts, strict=True)
    )
    return Flip(
        analysis.title(task) or "The task",
        ", ".join(f"{quoted(s.cell)} passed {len(s.passed)}/{s.runs}" for s in (reference, cell)),
        shared,
        [f"{shortened(line, _TEXT)} ({counted(n, 'run')} of {quoted(worse.cell)})" for line, n in commonest],
        (passed, failed),
    )


def _reason(row: Row, verdict: Verdict) -> str:
    for metric in verdict.validity:
        if row.metrics.get(metric) is not True:
            return f"left out by {metric}: {row.reasons.get(metric) or 'no reason given'}"
    return str(row.reasons.get(verdict.criterion) or "").strip()


def _prompt(analysis: Analysis, row: Row) -> str:
    entry, record = analysis.archive.runs.get(row.id), analysis.scenario
    text = record.prompts.get(entry.configuration.inputs.prompt, "") if entry and record else ""
    return shortened(text.strip(), 1200)


def _example(analysis: Analysis, row: Row, outcome: str, prompt: str, link: str | None) -> Example:
    usage, entry, diff = row.usage, analysis.archive.runs.get(row.id), []
    took = [
        usage and usage.turns and counted(usage.turns, "turn"),
        row.duration is not None and f"{numbers.number(row.duration)} s",
        usage and (numbers.money(usage.cost) if usage.cost else f"{numbers.number(usage.tokens)} tokens"),
    ]
    facts = {
        "Prompt": prompt,
        "Took": ", ".join(part for part in took if isinstance(part, str)),
        "Cut short by": "" if row.ending in (None, "finished") else str(row.cause or row.ending),
        "Changed": "",
        "Said last": "",
        "Why": shortened(_reason(row, analysis.verdict), _TEXT),
    }
    if entry and entry.result:
        changes = (f"{change.path} ({counted(change.lines, 'line')})" for change in entry.result.changes)
        facts["Changed"] = listed(changes, 5) or "nothing"
        if transcript := read_record(entry.session / "transcript.json", Transcript):
            facts["Said last"] = shortened(transcript.response.strip(), _TEXT)
        diff = _diff(diff_excerpt(entry, analysis.archive).parts) if entry.patch.exists() else []
    heading = f"{outcome}: {quoted(row.cell)}, run #{row.repetition}"
    return Example(heading, {name: text for name, text in facts.items() if text}, diff, link)


def _diff(parts: list[tuple[str, str, str]]) -> list[tuple[str, str]]:
    """Return the start of a diff, with each file's header cut down to its name."""
    lines = [
        (style, text.removeprefix("diff --git a/").partition(" b/")[0] if style == "file" else text)
        for style, _, text in parts
        if style != "file" or text.startswith("diff --git ")
    ]
    lines[_DIFF_LINES:] = [("file", "…")] * (len(lines) > _DIFF_LINES)
    return [(style, shortened(text, _DIFF_WIDTH)) for style, text in lines]
