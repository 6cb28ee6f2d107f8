"""Writes the synthesis: Markdown, HTML, and last the JSON that says what they were made from."""

import shutil
from collections.abc import Callable

import msgspec

from trysquare.archive.files import write
from trysquare.archive.folder import Archive
from trysquare.archive.records import FORMAT, Measures
from trysquare.report import (
    agent_setup,
    behaviour,
    charts,
    failure_reasons,
    method,
    numbers,
    sections,
    setups,
    stamp,
    stops,
    tables,
)
from trysquare.report.analysis import Analysis
from trysquare.report.caveats import caveats
from trysquare.report.decision import decision
from trysquare.report.flips import flips
from trysquare.report.pages import link, write_pages
from trysquare.report.templating import fill
from trysquare.report.text import paragraphs, quoted
from trysquare.spec.model import Experiment

_FIGURES = ("means", "spend", "gaps", "factors", "task_gaps", "scores", "task_scores", "costs")


def render(
    experiment: Experiment, measures: Measures, archive: Archive, reference: str | None, pages: bool
) -> None:
    analysis = Analysis(experiment, measures, archive, reference)
    # Until the JSON is back, nothing here passes for current.
    archive.synthesis(".json", reference).unlink(missing_ok=True)
    inputs = stamp.inputs(experiment, measures, archive)
    if stamp.has_pages(archive, measures, inputs):
        pages = True
    elif pages:
        write_pages(experiment, measures, archive, inputs)
    else:
        shutil.rmtree(archive.pages, ignore_errors=True)

    links = _links(measures, archive, pages)
    weaknesses, setup, differences = caveats(analysis), method.setup(analysis), setups.differences(analysis)
    of_cells = (tables.scores, tables.costs, tables.tasks, tables.endings, tables.spend)
    of_gaps = (tables.gaps, tables.intervals, tables.factors, tables.task_gaps)
    built = {table.__name__: table(analysis) for table in (*of_cells, *of_gaps)}
    given = agent_setup.AgentSetup(analysis)
    weaknesses += given.caveats()
    built["used"] = given.table()
    built["looks"] = stops.table(analysis)
    built["sections"] = sections.table(analysis)
    built["means"] = tables.means(analysis, [] if analysis.sample.tasks else analysis.means)
    legends = method.legends(analysis) | {"used": agent_setup.LEGEND}
    legends["behaviour"], built["behaviour"] = behaviour.table(analysis)
    legends["flips"], flipped = flips(analysis, links)
    decided = decision(analysis, setups.sentences(differences), weaknesses)
    shared = {
        "title": experiment.title,
        "extent": method.extent(analysis),
        "hypothesis": paragraphs(experiment.hypothesis),
        "reference": analysis.verdict.reference,
        "typical": "" if analysis.sample.tasks else ", for the typical run",
        "decision": decided,
        "flips": flipped,
        "tables": built,
        "legends": legends,
        "reasons": failure_reasons.reasons(analysis, links),
        "setup": setup,
        "descriptions": setups.descriptions(analysis, differences),
    }
    drawn = {
        "forests": charts.forests(analysis, analysis.on_criterion, analysis.standing),
        "factor_forests": charts.forests(analysis, analysis.factors, numbers.mark),
        "strips": charts.strips(analysis),
        "scatter": charts.scatter(analysis),
        "tally": failure_reasons.tally,
        "bars": charts.task_grid(analysis),
        "pages": failure_reasons.runs(analysis, links) if pages else {},
    }
    record = {
        "format": FORMAT,
        "title": experiment.title,
        "complete": measures.complete,
        "criterion": analysis.verdict.criterion,
        "reference": analysis.verdict.reference,
        "draws": analysis.verdict.draws,
        "seed": analysis.verdict.seed,
        "finding": decided.sentences,
        "caveats": weaknesses,
        "differences": differences,
        "not_run": measures.added_tasks,
        "claims": [
            {"cell": g.cell, "measure": g.measure, "direction": g.direction, "over": g.over}
            for g in analysis.claims
        ],
        **({"sections": analysis.sections} if analysis.verdict.sections else {}),
        # JSON has no infinity, so a bound that the runs do not give is written as null.
        **{part: getattr(analysis, part) for part in _FIGURES},
        "limits": [
            {"cell": g.cell, "low": g.low, "high": g.high}
            for g in analysis.on_criterion
            if not (g.established or g.withheld)
        ],
        **stops.record(analysis),
        "setup": setup,
        "summary": [*_terminal_tables(analysis, built), *decided.lines()],
        "scoring": stamp.scoring(experiment, measures),
        "pages": pages,
        "inputs": inputs,
    }
    write(archive.synthesis(".md", reference), fill("synthesis.md", **shared))
    write(archive.synthesis(".html", reference), fill("synthesis.html", **shared, **drawn))
    write(archive.synthesis(".json", reference), msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _links(measures: Measures, archive: Archive, pages: bool) -> Callable[[int], str | None]:
    """Return what gives the link of the row at a position: to its page, or else to its patch."""
    if pages:
        return [name and f"{archive.pages.name}/{name}" for name in stamp.page_names(measures)].__getitem__

    def to_patch(position: int) -> str | None:
        entry = archive.runs.get(measures.rows[position].id)
        return link(entry.patch, archive.folder) if entry and entry.result else None

    return to_patch


def _terminal_tables(analysis: Analysis, built: dict[str, tables.TextTable]) -> list[str]:
    """Return what a terminal shows above the decision."""
    if built["sections"]:
        return ["Sections (with 95% intervals; * is claimed)", *built["sections"].lines(), ""]
    lines = []
    if built["gaps"] and not analysis.sample.tasks:  # A suite's gaps are those that the decision gives.
        reference = quoted(analysis.verdict.reference)
        lines.append(f"Gaps to {reference} in the typical run (* stands out when taken alone, o does not)")
    shown = (built[name] for name in (*["gaps"] * bool(lines), "used", "looks"))
    return lines + [line for table in shown if table for line in (*table.lines(), "")]
