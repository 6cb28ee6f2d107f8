"""Tells what a written report was made from, so that an unchanged one is not made again."""

import os
from functools import cache
from pathlib import Path

import msgspec

from trysquare.archive.folder import Archive
from trysquare.archive.records import Measures
from trysquare.plan.scores import judged
from trysquare.spec.model import Digest, Experiment, digest

PAGES_STAMP = ".inputs"


class Stamp(msgspec.Struct):
    """Holds the part of synthesis.json that is read back."""

    inputs: Digest
    reference: str
    pages: bool
    summary: list[str]
    scoring: dict[str, Digest]


def read(archive: Archive, reference: str | None) -> Stamp | None:
    try:
        return msgspec.json.decode(archive.synthesis(".json", reference).read_bytes(), type=Stamp)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def inputs(experiment: Experiment, measures: Measures, archive: Archive) -> Digest:
    e = experiment
    texts = (e.name, e.title, e.hypothesis, e.overrides, e.metrics, e.verdict)
    # Lists, because the order shows in the tables and a digest sorts keys.
    design = (
        list(e.cells.values()),
        list(e.axes.items()),
        [(t.id, t.title) for t in e.tasks.values()],
        e.looks,
    )
    return digest([_code(), texts, design, scoring(experiment, measures), measures, archive.read_scenario()])


def scoring(experiment: Experiment, measures: Measures) -> dict[str, Digest]:
    """Return digests of what gave the scores, for `compare`. Measures that came alone have none."""
    if not measures.conditions:
        return {}
    validators = {f"validator {v.name}": v.fingerprint for v in experiment.validators}
    tasks = {f"test and scope settings {t}".strip(): one.settings for t, one in judged(experiment).items()}
    return validators | tasks


def page_names(measures: Measures) -> list[str | None]:
    """Name each row's page. A published row's id may be anything, so only an archived run's is used."""
    return [
        None if row.state == "missing" else f"{row.id if row.id in measures.conditions else line}.html"
        for line, row in enumerate(measures.rows, 1)
    ]


def has_pages(archive: Archive, measures: Measures, made_from: Digest) -> bool:
    try:
        if (archive.pages / PAGES_STAMP).read_bytes() != made_from.encode():
            return False
    except FileNotFoundError:
        return False
    return set(os.listdir(archive.pages)).issuperset(filter(None, page_names(measures)))  # noqa: PTH208


@cache
def _code() -> Digest:
    here = Path(__file__).parent
    files = [*here.glob("*.py"), *here.glob("templates/*.*"), *here.with_name("stats").glob("*.py")]
    files += [here.with_name("plan") / name for name in ("drift.py", "resting.py")]
    return digest(b"".join(path.read_bytes() for path in sorted(files)))
