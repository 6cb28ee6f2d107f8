"""Exports the runs in other tools' formats. Each export gives its files, by name."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from trysquare.archive.files import write
from trysquare.archive.folder import Archive
from trysquare.archive.names import slugs
from trysquare.archive.records import Measures, Row
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.report.analysis import require_runs
from trysquare.report.atif import trajectory
from trysquare.report.text import printable, run_label
from trysquare.spec.model import Experiment
from trysquare.stats.frame import frame

Files = Iterator[tuple[str, bytes]]

# Where a formula could start: a spreadsheet may also split fields at a semicolon, a tab or a line break.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_csv(experiment: Experiment, measures: Measures, archive: Archive) -> Files:
    runs = frame(measures.rows).astype(object)
    text = io.StringIO()
    lines: list[Iterable[object]] = [runs.columns, *runs.where(runs.notna(), None).itertuples(index=False)]
    csv.writer(text).writerows(map(_field, line) for line in lines)
    yield "runs.csv", text.getvalue().encode()


def as_junit(experiment: Experiment, measures: Measures, archive: Archive) -> Files:
    """Write a test suite for each cell and a test case for each run."""
    root = ElementTree.Element("testsuites", name=experiment.title)
    suites: dict[str, ElementTree.Element] = {}
    for row in measures.rows:
        if row.cell not in suites:
            suites[row.cell] = ElementTree.SubElement(root, "testsuite", name=row.cell)
        name = run_label(row, {})  # CI follows a test by its name, which an edited title must not change.
        case = ElementTree.SubElement(suites[row.cell], "testcase", classname=row.cell, name=name)
        case.set("time", f"{row.duration or 0:.3f}")
        if outcome := _outcome(experiment, row):
            tag, message, detail = outcome
            ElementTree.SubElement(case, tag, message=message).text = detail
    counters = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *suites.values()):
        for name, tag in counters.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    yield "junit.xml", printable(ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n").encode()


def as_atif(experiment: Experiment, measures: Measures, archive: Archive) -> Files:
    for row, entry, cell in _paid(measures, archive):
        inputs = entry.configuration.inputs
        archive.recall_inputs(inputs, experiment.contents)
        prompt = experiment.contents.text(inputs.prompt)
        record = trajectory(row, entry.configuration, entry.transcript(), prompt)
        yield f"atif/{cell}_{row.id}.json", msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def as_predictions(experiment: Experiment, measures: Measures, archive: Archive) -> Files:
    """Write a file for each cell and repetition, since SWE-bench's format has no repetitions."""
    if not experiment.is_suite:
        raise Refusal(
            f"{experiment.file} has no [[tasks]], whose ids a SWE-bench prediction needs. Add some."
        )
    files: dict[str, list[bytes]] = defaultdict(list)
    for row, entry, cell in _paid(measures, archive):
        try:
            patch = entry.patch.read_bytes().decode()
        except UnicodeDecodeError:
            raise Refusal(
                f"{entry.patch} is not UTF-8, so no prediction can hold it. Apply that file by hand."
            ) from None
        prediction = {"instance_id": row.task, "model_name_or_path": cell, "model_patch": patch}
        # In ASCII, because SWE-bench splits the file at every kind of line break that Unicode has.
        files[f"swe-bench/{cell}_{row.repetition}.jsonl"].append(json.dumps(prediction).encode() + b"\n")
    yield from ((name, b"".join(lines)) for name, lines in files.items())


FORMATS: dict[str, Callable[[Experiment, Measures, Archive], Files]] = {
    "csv": as_csv,
    "junit": as_junit,
    "atif": as_atif,
    "swe-bench": as_predictions,
}


def export(kind: str, experiment: Experiment, measures: Measures, archive: Archive, to: Path) -> list[Path]:
    require_runs(measures, archive)
    written = []
    for name, data in FORMATS[kind](experiment, measures, archive):
        written.append(path := to / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, data)
    return written


def _paid(measures: Measures, archive: Archive) -> list[tuple[Row, RunFolder, str]]:
    """Return the runs that have a result, each with a safe name for its cell."""
    names = slugs(dict.fromkeys(row.cell for row in measures.rows))
    entries = ((row, archive.runs.get(row.id)) for row in measures.rows)
    if paid := [(row, entry, names[row.cell]) for row, entry in entries if entry and entry.result]:
        return paid
    raise Refusal(f"{archive.folder} holds no run's patch or transcript. Export it as csv or junit.")


def _field(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, datetime):
        return value.isoformat()
    if value is None or isinstance(value, int):
        return value
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return _FORMULA.sub(r"\1'", printable(text))


def _outcome(experiment: Experiment, row: Row) -> tuple[str, str, str] | None:
    """Return the element that says why a run did not pass: its tag, its message and its text."""
    verdict = experiment.verdict
    if row.state != "valid":
        tag = "skipped" if row.state in ("missing", "unscored") else "error"
        return tag, ": ".join(filter(None, (row.state, row.ending))), row.detail
    wanted = {verdict.criterion: verdict.better != "lower"} | dict.fromkeys(verdict.validity, True)
    for metric, good in wanted.items():
        if row.metrics.get(metric) is (not good):
            return "failure", f"{metric} is {str(not good).lower()}", str(row.reasons.get(metric) or "")
    for metric in wanted:
        if row.metrics.get(metric) is None:
            return "skipped", f"{metric} is unjudged", str(row.reasons.get(metric) or "")
    return None
