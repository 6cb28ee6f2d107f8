"""Checks the `[verdict]` table against the metrics that the validators declare."""

from collections.abc import Collection
from itertools import combinations

from trysquare.errors import suggestion
from trysquare.spec.config import DefaultsTable
from trysquare.spec.model import Section, Validator, Verdict
from trysquare.spec.reader import Reader
from trysquare.spec.schema import VerdictTable

_MEASURES = ("in", "out", "turns", "duration", "cost")


def load_verdict(
    table: VerdictTable,
    reference: str,
    cells: Collection[str],
    validators: tuple[Validator, ...],
    defaults: DefaultsTable,
    reader: Reader,
) -> Verdict:
    modes = {metric: validator.mode for validator in validators for metric in validator.metrics}
    named = {"criterion": (table.criterion,), "validity": table.validity, "also": table.also}
    for key, metrics in named.items():
        for metric in metrics:
            where = f"[verdict] {key}"
            if metric not in modes:
                raise reader.refuse(
                    where, f"names {metric!r}, which no validator declares. {suggestion(metric, modes)}"
                )
            unfit = ("touched", "lines_changed") if key == "validity" else ("touched",)
            if modes[metric] == "checks" and metric in unfit:
                kind = "true or false" if key == "validity" else "true or false, or a number"
                raise reader.refuse(where, f"names {metric!r}. It takes a metric that is {kind}.")
            if key != "validity" and metric in _MEASURES:
                raise reader.refuse(
                    where, f"names {metric!r}, which is a column of every report. Rename the metric."
                )
    draws = table.draws or defaults.draws
    seed = defaults.seed if table.seed is None else table.seed
    also = tuple(metric for metric in dict.fromkeys(table.also) if metric != table.criterion)
    question = (table.better, also, table.margin, table.claim, _sections(table, cells, reader))
    return Verdict(table.criterion, reference, table.validity, draws, seed, *question)


def _sections(table: VerdictTable, cells: Collection[str], reader: Reader) -> tuple[Section, ...]:
    """Return the sections. In a design that is not balanced, one would be credited with another's effect."""
    key, again = "[verdict] sections", "Undo the edit, or have `trysquare ablate` write the scenario again."
    if table.sections and not table.better:
        raise reader.refuse(key, 'must know which way is better. Add better = "higher" or "lower".')
    for section in table.sections:
        if unknown := [cell for cell in section.cells if cell not in cells]:
            raise reader.refuse(key, f"names no cell: {unknown[0]!r}. {suggestion(unknown[0], cells)}")
        if 2 * len(set(section.cells)) != len(cells):
            raise reader.refuse(key, f"must put {section.title!r} in half of the cells. {again}")
    for one, other in combinations(table.sections, 2):
        if 4 * len({*one.cells} & {*other.cells}) != len(cells):
            raise reader.refuse(
                key, f"must put {one.title!r} and {other.title!r} together in a quarter of the cells. {again}"
            )
    mixes = {tuple(cell in section.cells for section in table.sections) for cell in cells}
    if any(tuple(not has for has in mix) not in mixes for mix in mixes):
        raise reader.refuse(key, f"must hold the opposite of each mix too. {again}")
    return tuple(Section(section.title, section.tokens, section.cells) for section in table.sections)
