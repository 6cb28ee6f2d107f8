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
from trysquare.report.planning import ASSUMED_RATE, Pilot, is_a_rate, known_cost_spread, pilot, warning_on
from trysquare.report.tables import TextTable
from trysquare.report.text import plain, quoted
from trysquare.spec.model import Experiment
from trysquare.stats.baseline import USUAL_LIKENESS, Baseline, Design
from trysquare.stats.boundaries import FEWEST_TASKS
from trysquare.stats.detectable_effect import LIKELY, smallest_saving
from trysquare.stats.power import Power, power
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
    if own.margin and baseline.rate is not None and abs(own.margin) >= 1:
        raise Refusal(f"{experiment.file}: [verdict] margin is for a rate here. Give 0.1 for 10 points.")
    effects = _effects(experiment, baseline, given.effects)
    prices, (spread, spread_source) = _prices(experiment, known), known_cost_spread(experiment, known)
    rows = []
    for design in [own] if _is_dealt(experiment) else _designs(own):
        found = [power(design, baseline, effect) for effect in effects]
        pointer = "> " if design == own else "  "
        label = f"{pointer}{design.repetitions}{' with looks' if design.looks else ''}"
        sizes = [str(design.tasks)] if design.tasks else []
        costs = [f"{design.runs:,}", *(_amount(name, design.runs * price) for name, price in prices.items())]
        saving = smallest_saving(design, baseline, spread)
        chances = [f"{one.chance:.0%}" for one in found]
        rows.append([label, *sizes, *costs, f"{saving:.0%}" if saving else "none", *chances])
        if design.looks:
            rows += _with_looks(design, found, prices, len(sizes) + len(costs) + 1)
    kind = "mean" if baseline.rate is None else "rate"
    gaps = [numbers.difference(effect, kind) for effect in effects]
    head = ["  repetitions", *(["tasks"] if own.tasks else []), "runs", *prices, "saving", *gaps]
    notes = _notes(experiment, baseline, bool(prices))
    notes.insert(
        1, f"saving is the smallest that would show about {LIKELY:.0%} of the time ({spread_source})."
    )
    above = (experiment.title, _caption(experiment, own, kind), source)
    return [*map(plain, above), "", *TextTable(head, rows).lines(), "", *notes]


def _caption(experiment: Experiment, own: Design, kind: str) -> str:
    verdict = experiment.verdict
    if own.margin:
        amount = numbers.amount(abs(own.margin), kind)
        question = f"show that a cell is no more than {amount} worse than {quoted(verdict.reference)}"
    else:
        question = "establish " + (
            "a section's effect" if own.sections else f"a gap to {quoted(verdict.reference)}"
        )
    where = f"on {verdict.criterion}{', on these tasks' * own.these_tasks}"
    size = ("gap" if own.margin else "size") + " in points" * (kind == "rate")
    return f"The chance to {question} {where}, by its true {size}"


def _with_looks(design: Design, found: list[Power], prices: dict[str, float], blanks: int) -> list[list[str]]:
    """Return the rows on what one cell takes, on average, at each true gap."""
    runs = [one.repetitions * (design.tasks or 1) for one in found]
    rows = [["    a cell takes", *[""] * blanks, *(f"{count:,.0f}" for count in runs)]]
    if price := prices.get("cost"):
        rows.append(["    and costs", *[""] * blanks, *(_amount("cost", count * price) for count in runs)])
    return rows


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
    if margin := Design.of(experiment).margin:
        return list(filter(baseline.allows, (-margin, -margin / 2, 0, margin / 2)))
    if baseline.rate is None:
        steps = (0.1, 0.25, 0.5, 1.0) if experiment.is_suite else (0.25, 0.5, 1.0, 2.0)
        return [0, *(float(f"{sign * step * baseline.spread:.2g}") for step in steps)]
    # Gains first; where there is little room for one, the losses that the design would catch.
    steps = (0.05, 0.1, 0.2, 0.3) if experiment.is_suite else (0.1, 0.2, 0.3, 0.5)
    possible = filter(baseline.allows, (way * step for way in (sign, -sign) for step in steps))
    return sorted([0, *list(possible)[:4]], key=lambda effect: sign * effect)


def _is_dealt(experiment: Experiment) -> bool:
    """Say whether this is an ablation whose runs each have a mix of their own, and cannot be repeated."""
    return any(isinstance(section.cells, dict) for section in experiment.verdict.sections)


def _designs(own: Design) -> list[Design]:
    counts: tuple[int, ...]
    if own.these_tasks or own.sections:
        counts = (1, 2, 4) if own.sections and own.tasks else (1, 2, 4, 8, 16)
        others = {own._replace(repetitions=count, looks=()) for count in (*counts, own.repetitions)}
    elif own.tasks:
        tasks = max(FEWEST_TASKS, own.tasks)
        sizes = [tasks * times for times in (1, 2, 4) if times == 1 or tasks * times <= 400]
        others = {
            own._replace(repetitions=runs, tasks=count, looks=()) for count in sizes for runs in (1, 3, 10)
        }
    else:
        counts = (20, 40, 80, 160, 320) if own.margin else (5, 10, 20, 40, 80)
        others = {own._replace(repetitions=count, looks=()) for count in (*counts, own.repetitions)}
    return sorted({own, *others}, key=lambda design: (design.tasks, design.repetitions, design.looks))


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
    zero = (
        "an equal cell passes"
        if own.margin
        else f"of a false claim for one {'section' if own.sections else 'cell'}"
    )
    notes = [f"> is this scenario. The column 0 is the chance {'that ' * bool(own.margin)}{zero}."]
    if own.sections:
        notes += [f"The chances allow for the {own.sections} sections."]
    elif own.cells > 2:
        notes += [f"The chances allow for the {own.cells - 1} cells that are compared with the reference."]
    if _is_dealt(experiment):
        notes += ["`trysquare ablate --repetitions 1 --dry-run` plans a larger ablation."]
    if experiment.verdict.max_cost_ratio:
        notes += ["A pass must also show its saving: the chances are at best, and a cell may take more runs."]
    if priced:
        notes += [f"Time and spend: median runs, {experiment.load.concurrency} at once, without judges."]
    else:
        notes += ["Time and spend are unknown: no archived run to estimate from."]
    if own.looks:
        notes += ["With looks, runs, time and spend are the most; below them, one cell's mean runs."]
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
    return [*notes, *filter(None, [warning_on(own, baseline)])]
