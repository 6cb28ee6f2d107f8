"""Checks the `[verdict]` table against the metrics that the validators declare."""

from collections.abc import Collection
from itertools import combinations, product
from typing import NamedTuple

from trysquare.errors import suggestion
from trysquare.spec.config import DefaultsTable
from trysquare.spec.model import Section, Validator, Verdict
from trysquare.spec.reader import Reader
from trysquare.spec.schema import VerdictTable

_MEASURES = ("in", "out", "turns", "duration", "cost")
_SECTIONS, _AGAIN = (
    "[verdict] sections",
    "Undo the edit, or have `trysquare ablate` write the scenario again.",
)


class Matrix(NamedTuple):
    cells: Collection[str]
    tasks: Collection[str]
    repetitions: int


def load_verdict(
    table: VerdictTable,
    reference: str,
    matrix: Matrix,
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
    if table.max_cost_ratio and not table.better:
        raise reader.refuse(
            "[verdict] max_cost_ratio",
            'is for a gate, which must know which way is better. Add better = "higher" or "lower".',
        )
    draws = table.draws or defaults.draws
    seed = defaults.seed if table.seed is None else table.seed
    also = tuple(metric for metric in dict.fromkeys(table.also) if metric != table.criterion)
    question = (table.better, also, table.margin, table.claim, _sections(table, matrix, reader))
    return Verdict(table.criterion, reference, table.validity, draws, seed, *question, table.max_cost_ratio)


def _sections(table: VerdictTable, matrix: Matrix, reader: Reader) -> tuple[Section, ...]:
    """Return the sections. In a design that is not balanced, one would be credited with another's effect."""
    sections = tuple(Section(section.title, section.tokens, section.cells) for section in table.sections)
    if sections and not table.better:
        raise reader.refuse(_SECTIONS, 'must know which way is better. Add better = "higher" or "lower".')
    for section, task in product(sections, matrix.tasks):
        having = section.cells_on(task)
        if unknown := [cell for cell in having if cell not in matrix.cells]:
            hint = suggestion(unknown[0], matrix.cells)
            raise reader.refuse(_SECTIONS, f"names no cell: {unknown[0]!r}. {hint}")
        if 2 * len(set(having)) != len(matrix.cells):
            where = f" on the task {task!r}" * isinstance(section.cells, dict)
            raise reader.refuse(
                _SECTIONS, f"must put {section.title!r} in half of the cells{where}. {_AGAIN}"
            )
    if any(isinstance(section.cells, dict) for section in sections):
        _check_dealt(sections, matrix, reader)
    else:
        _check_mirrored(sections, matrix.cells, reader)
    return sections


def _check_dealt(sections: tuple[Section, ...], matrix: Matrix, reader: Reader) -> None:
    if matrix.repetitions > 1:
        raise reader.refuse(
            _SECTIONS,
            "gives each run a mix of its own, so it takes 1 repetition: repeating a mix would make the luck "
            "of the draw look like an effect. For more runs, use `trysquare ablate --repetitions`.",
        )
    runs = [{(cell, task) for task in matrix.tasks for cell in one.cells_on(task)} for one in sections]
    for (one, own), (other, theirs) in combinations(zip(sections, runs, strict=True), 2):
        if not 0.25 <= len(own & theirs) / len(own) <= 0.75:  # Chance gives about a half.
            raise reader.refuse(
                _SECTIONS, f"must deal {one.title!r} and {other.title!r} to the runs apart. {_AGAIN}"
            )


def _check_mirrored(sections: tuple[Section, ...], cells: Collection[str], reader: Reader) -> None:
    for one, other in combinations(sections, 2):
        if 4 * len({*one.cells} & {*other.cells}) != len(cells):
            pair = f"{one.title!r} and {other.title!r}"
            raise reader.refuse(_SECTIONS, f"must put {pair} together in a quarter of the cells. {_AGAIN}")
    mixes = {tuple(cell in section.cells for section in sections) for cell in cells}
    if any(tuple(not has for has in mix) not in mixes for mix in mixes):
        raise reader.refuse(_SECTIONS, f"must hold the opposite of each mix too. {_AGAIN}")
