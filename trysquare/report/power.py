"""Builds the table of `trysquare power`: what each design would find, and what it would take."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from trysquare import wording
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.report import numbers
from trysquare.report.planning import ASSUMED_RATE, Pilot, hopeless, is_a_rate, pilot
from trysquare.report.tables import TextTable
from trysquare.report.text import plain, quoted
from trysquare.spec.model import Experiment
from trysquare.stats.baseline import USUAL_LIKENESS, Baseline, Design
from trysquare.stats.boundaries import FEWEST_TASKS
from trysquare.stats.detectable_effect import is_hopeless
from trysquare.stats.power import power
from trysquare.wording import counted

MOST_REPETITIONS = 1000


class Given(NamedTuple):
    """Holds what the command line says of the pilot, the baseline and the effects."""

    pilot: Path | None = None
    rate: float | None = None
    spread: float | None = None
    effects: Sequence[float] = ()


def lines(experiment: Experiment, archive: Archive, given: Given) -> list[str]:
    own = Design.of(experiment)
    if own.repetitions > MOST_REPETITIONS:
        raise Refusal(f"power covers up to {MOST_REPETITIONS:,} repetitions. Ask with --repetitions.")
    known = _pilot(experiment, archive, given)
    baseline, source = _baseline(experiment, known, given)
    effects = _effects(experiment, baseline, given.effects)
    prices = _prices(experiment, known)
    rows = []
    for design in _designs(own):
        runs = len(experiment.cells) * design.repetitions * (design.tasks or 1)
        found = [power(design, baseline, effect) for effect in effects]
        pointer = "> " if design == own else "  "
        label = f"{pointer}{design.repetitions}{' with looks' if design.looks else ''}"
        sizes = [str(design.tasks)] if design.tasks else []
        costs = [f"{runs:,}", *(_amount(name, runs * price) for name, price in prices.items())]
        rows.append([label, *sizes, *costs, *(f"{one.chance:.0%}" for one in found)])
        if design.looks:
            rows.append(
                ["    a cell takes", *[""] * len(costs), *(f"{one.repetitions:.0f}" for one in found)]
            )
    kind = "mean" if baseline.rate is None else "rate"
    gaps = [numbers.difference(effect, kind) for effect in effects]
    head = ["  repetitions", *(["tasks"] if own.tasks else []), "runs", *prices, *gaps]
    verdict, unit = experiment.verdict, " in points" if kind == "rate" else ""
    caption = f"The chance to establish a gap to {quoted(verdict.reference)} on {verdict.criterion}"
    caption += f", by its true size{unit}"
    notes = _notes(experiment, baseline, bool(prices))
    return [*map(plain, (experiment.title, caption, source)), "", *TextTable(head, rows).lines(), "", *notes]


def _pilot(experiment: Experiment, archive: Archive, given: Given) -> Pilot | None:
    if not given.pilot:
        return pilot(experiment, [archive, *archive.smaller_matrices()])
    named, verdict = Archive.named(given.pilot), experiment.verdict
    named.read_rows()  # Refuses a folder that is no archive.
    known = pilot(experiment, [named])
    if not (known and known.baseline) and given.rate is None and given.spread is None:
        raise Refusal(
            f"{named.folder} has no runs of {verdict.reference!r} that show how {verdict.criterion} varies. "
            "Name another pilot, or add --baseline for a rate or --spread for a number."
        )
    return known


def _baseline(experiment: Experiment, known: Pilot | None, given: Given) -> tuple[Baseline, str]:
    """Return the baseline, with a sentence that says where it comes from."""
    criterion, is_rate = experiment.verdict.criterion, is_a_rate(experiment, known.rows if known else [])
    seen = known.baseline if known else None
    if is_rate and given.spread is not None:
        raise Refusal(f"{criterion} is a rate, which has no --spread. Give --baseline, such as 0.5.")
    if given.spread is not None:
        baseline, source = (seen or Baseline())._replace(spread=given.spread), "as given"
    elif is_rate is False and (given.rate is not None or not seen):
        raise Refusal(
            f"{criterion} is a number, so its power depends on how much it varies between runs. "
            "Give that standard deviation with --spread, or run a pilot in which it varies."
        )
    elif given.rate is not None:
        baseline, source = (seen or Baseline())._replace(rate=given.rate), "as given"
    elif known and seen:
        baseline, source = seen, f"from {counted(seen.runs, 'run')} in {wording.shown(known.archive.folder)}"
    else:
        baseline = Baseline(ASSUMED_RATE)
        source = "assumed: give --baseline, --spread for a number, or run a pilot"
    if baseline.rate is None:
        spread = numbers.number(baseline.spread)
        return baseline, f"Runs vary with a standard deviation of {spread} ({source})"
    return baseline, f"The reference is at {numbers.number(100 * baseline.rate, whole=True)}% ({source})"


def _effects(experiment: Experiment, baseline: Baseline, asked: Sequence[float]) -> list[float]:
    for effect in asked:
        if not baseline.allows(effect):
            raise Refusal(
                f"--effect {effect:g} would take a rate of {baseline.rate:.2g} outside 0 to 1. "
                "Give it as a fraction, with its sign: 0.2 for 20 points more, -0.2 for 20 fewer."
            )
    if asked:
        return [0, *dict.fromkeys(filter(None, asked))]
    sign = -1 if experiment.verdict.better == "lower" else 1
    if baseline.rate is None:
        steps = (0.1, 0.25, 0.5, 1.0) if experiment.is_suite else (0.25, 0.5, 1.0, 2.0)
        return [0, *(float(f"{sign * step * baseline.spread:.2g}") for step in steps)]
    # Gains first; where there is little room for one, the losses that the design would catch.
    steps = (0.05, 0.1, 0.2, 0.3) if experiment.is_suite else (0.1, 0.2, 0.3, 0.5)
    possible = filter(baseline.allows, (way * step for way in (sign, -sign) for step in steps))
    return sorted([0, *list(possible)[:4]], key=lambda effect: sign * effect)


def _designs(own: Design) -> list[Design]:
    if own.tasks:
        tasks = max(FEWEST_TASKS, own.tasks)
        sizes = [tasks * times for times in (1, 2, 4) if times == 1 or tasks * times <= 400]
        others = {own._replace(repetitions=runs, tasks=count) for count in sizes for runs in (1, 3, 10)}
    else:
        others = {own._replace(repetitions=count, looks=()) for count in (5, 10, 20, 40, 80, own.repetitions)}
    return sorted({own, *others}, key=lambda design: (design.tasks, design))


def _prices(experiment: Experiment, known: Pilot | None) -> dict[str, float]:
    """Return what one run adds to a launch: its time, and its cost or else its tokens."""
    rows = [row for row in known.rows if row.state not in ("empty", "missing")] if known else []
    found = {}
    if durations := [row.duration for row in rows if row.duration is not None]:
        found["time"] = median(durations) / experiment.load.concurrency
    usages = [row.usage for row in rows if row.usage]
    if any(costs := [usage.cost for usage in usages if usage.cost is not None]):
        found["cost"] = median(costs)
    elif usages:
        found["tokens"] = median(usage.tokens for usage in usages)
    return found


def _amount(name: str, value: float) -> str:
    if name == "time":
        return wording.span(value)
    return f"${value:,.2f}" if name == "cost" else f"{math.ceil(value):,}"


def _notes(experiment: Experiment, baseline: Baseline, priced: bool) -> list[str]:
    own = Design.of(experiment)
    notes = ["> is this scenario. The column 0 is the chance of a false claim for one cell."]
    if own.cells > 2:
        notes += [f"The chances allow for the {own.cells - 1} cells that are compared with the reference."]
    if priced:
        notes += [f"Time and spend: median runs, {experiment.load.concurrency} at once, without judges."]
    else:
        notes += ["Time and spend are unknown: no archived run to estimate from."]
    if own.looks:
        notes += ["With looks, runs, time and spend are the most; below them, a cell's mean repetitions."]
    if baseline.share < 1:
        notes += [f"Only {baseline.share:.0%} of the runs are taken to count, as in the archive."]
        notes += ["A claim must also hold with the rest counted against their cell: the chances are at best."]
    if baseline.rate is None:
        notes += ["Values are taken to be normal, and a gap to move them all alike."]
    elif own.tasks:
        source = " (assumed)" if baseline.likeness == USUAL_LIKENESS else ""
        notes += [
            f"Two runs of one task correlate at {baseline.likeness:.2f}{source}; a gap is in every task."
        ]
    if is_hopeless(own, baseline):
        notes += [hopeless(own, baseline)]
    return notes
