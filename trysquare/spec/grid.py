"""Lists the cells: the grid, then the includes, then the variants."""

import itertools
import math
from collections.abc import Iterator

from msgspec import Struct

from trysquare.errors import suggestion
from trysquare.spec.cell_changes import Changes, Deltas, overlay
from trysquare.spec.reader import Reader
from trysquare.spec.schema import Included, Name, ScenarioFile
from trysquare.spec.strict import convert

MOST_CELLS = 1000


class CellDraft(Struct):
    name: str
    changes: Changes
    axes: dict[str, str] = {}


class Grid:
    def __init__(self, file: ScenarioFile, deltas: Deltas, reader: Reader) -> None:
        self._file = file
        self._deltas = deltas
        self._reader = reader
        declared = {axis: values for axis, values in file.axes.items() if axis not in ("exclude", "include")}
        self.axes = convert(declared, dict[str, tuple[Name, ...]], reader.file, "axes")

    def drafts(self) -> list[CellDraft]:
        variants = (
            CellDraft(name, self._deltas.resolve(delta, f"[variants.{name}]"))
            for name, delta in self._file.variants.items()
        )
        cells = [*self._product(), *self._included(), *variants]
        self._limit(len(cells))
        if not cells:
            raise self._reader.refuse(
                "declares", "no cell. Add [axes], or a [variants.<name>] table for each."
            )
        seen = set()
        for cell in cells:
            if not cell.name.strip() or cell.name in seen:
                raise self._reader.refuse("has", f"a blank or repeated cell name, {cell.name!r}. Rename it.")
            seen.add(cell.name)
        return cells

    def name(self, values: dict[str, str], where: str) -> str:
        self._check_pairs(values, where)
        if absent := [axis for axis in self.axes if axis not in values]:
            raise self._reader.refuse(where, f"gives no value for the axis {absent[0]!r}. Add one.")
        return " / ".join(values[axis] for axis in self.axes)

    def _limit(self, count: int) -> None:
        if count > MOST_CELLS:
            raise self._reader.refuse(
                "declares", f"{count:,} cells, and the limit is {MOST_CELLS:,}. Use fewer."
            )

    def _check_pairs(self, pairs: dict[str, str], where: str) -> None:
        for axis, value in pairs.items():
            if axis not in self.axes:
                raise self._reader.refuse(where, f"names no axis: {axis!r}. {suggestion(axis, self.axes)}")
            if value not in self.axes[axis]:
                hint = suggestion(value, self.axes[axis])
                raise self._reader.refuse(where, f"names no value of the axis {axis!r}: {value!r}. {hint}")

    def _product(self) -> Iterator[CellDraft]:
        self._limit(math.prod(map(len, self.axes.values())))
        for axis, blocks in self._file.values.items():
            for value in blocks:
                self._check_pairs({axis: value}, f"[values.{axis}.{value}]")
        raw = {"exclude": self._file.axes.get("exclude", [])}
        excluded = convert(raw, dict[str, list[dict[str, str]]], self._reader.file, "axes")["exclude"]
        for entry in excluded:
            self._check_pairs(entry, "[axes] exclude")
        changes = {axis: self._values(axis) for axis in self.axes}
        for values in itertools.product(*self.axes.values()) if self.axes else ():
            point, name = dict(zip(self.axes, values, strict=True)), " / ".join(values)
            if any(entry.items() <= point.items() for entry in excluded):
                continue
            parts: dict[bool, list[tuple[str, Changes]]] = {True: [], False: []}
            for axis, value in point.items():
                parts[value == self.axes[axis][0]].append((f"{axis} = {value!r}", changes[axis][value]))
            # What a baseline value sets gives way to what another axis changes.
            changed = self._deltas.combine(parts[False], f"the cell {name!r}", settled={})
            baseline = self._deltas.combine(parts[True], f"the cell {name!r}", settled=changed)
            yield CellDraft(name, overlay(baseline, changed), point)

    def _values(self, axis: str) -> dict[str, Changes]:
        values, blocks = self.axes[axis], self._file.values.get(axis, {})
        if not values or len(set(values)) < len(values):
            raise self._reader.refuse(f"[axes] {axis}", "must list one or more values, each once.")
        changes = {
            value: {} if value == values[0] else self._deltas.presets.get(value, {}) for value in values
        }
        for value in values:
            where = f"[values.{axis}.{value}]"
            if value in blocks:
                changes[value] = self._deltas.resolve(blocks[value], where)
            if value != values[0] and not changes[value]:
                raise self._reader.refuse(
                    f"[axes] {axis}",
                    f"has the value {value!r}, which changes nothing. Give it a {where} table or a preset "
                    f"of its name; only the first value, {values[0]!r}, is the baseline.",
                )
        return changes

    def _included(self) -> Iterator[CellDraft]:
        raw = {"include": self._file.axes.get("include", [])}
        kind = dict[str, list[tuple[str, ...] | Included]]
        for entry in convert(raw, kind, self._reader.file, "axes")["include"]:
            delta = entry if isinstance(entry, Included) else Included(use=entry)
            name = delta.name or "".join(f"+{preset}" for preset in self._file.presets if preset in delta.use)
            yield CellDraft(name, self._deltas.resolve(delta, "[axes] include"))
