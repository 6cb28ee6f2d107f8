"""Writes the report on a matrix. numpy and jinja2 load only when one is written."""

import importlib
import threading

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures
from trysquare.errors import Refusal
from trysquare.report import stamp
from trysquare.report.text import plain
from trysquare.spec.model import Experiment
from trysquare.wording import shown


def load_meanwhile() -> None:
    """Begin to import what writes the report, while a launch waits for its clone and its first runs."""
    threading.Thread(target=importlib.import_module, args=[f"{__name__}.render"]).start()


def write(
    experiment: Experiment,
    measures: Measures,
    archive: Archive,
    *,
    reference: str | None = None,
    pages: bool = False,
) -> None:
    """Write the report, or with `reference` a second one against that cell. `pages` adds a page per run."""
    from trysquare.report.render import render

    render(experiment, measures, archive, reference, pages)


def renew(
    experiment: Experiment, measures: Measures, archive: Archive, *, reference: str | None, pages: bool
) -> None:
    """Do as `write` does, after taking down whatever is out of date."""
    if not is_current(experiment, measures, archive):
        archive.drop_reports()  # Whatever was made beside it is as old.
        if reference:
            write(experiment, measures, archive)
    write(experiment, measures, archive, reference=reference, pages=pages)


def is_current(
    experiment: Experiment,
    measures: Measures,
    archive: Archive,
    *,
    reference: str | None = None,
    pages: bool = False,
) -> bool:
    written = stamp.read(archive, reference)
    if not written or not all(archive.synthesis(suffix, reference).exists() for suffix in (".md", ".html")):
        return False
    inputs = stamp.inputs(experiment, measures, archive)
    if (written.inputs, written.reference) != (inputs, reference or experiment.verdict.reference):
        return False
    return stamp.has_pages(archive, measures, inputs) if written.pages else not pages


def summary(archive: Archive, reference: str | None = None) -> str:
    """Return the decision of the written report, for a terminal."""
    if not (written := stamp.read(archive, reference)):
        raise Refusal(
            f"{archive.synthesis('.json', reference)} is missing or damaged. Run `trysquare render`."
        )
    return "\n".join(map(plain, written.summary))


def ending(archive: Archive, reference: str | None) -> str:
    """Return what a command prints last: the decision, and where the report is."""
    return (
        f"\n{summary(archive, reference).rstrip()}\n\nReport: {shown(archive.synthesis('.html', reference))}"
    )
