"""Derives two scenarios from the user's own: the mixes of parts, and the trimmed file against the whole."""

import math
from typing import Any

from msgspec.structs import asdict

from trysquare.ablation.design import RUNS, WHOLE, Layout
from trysquare.ablation.parts import Part
from trysquare.errors import Refusal
from trysquare.report.planning import is_a_rate
from trysquare.spec.looks import USUAL_MARGIN, usual_looks, usual_repetitions
from trysquare.spec.model import Experiment
from trysquare.spec.strict import read_toml

Table = dict[str, Any]

TRIMMED = "trimmed"
_OWN_KEYS = ("context", "context_by_task", "context_append", "description", "control")


class Scenarios:
    """Both keep the user's tasks, agent and validators, and the reference's set-up but for its rules."""

    def __init__(self, source: Experiment, margin: float | None) -> None:
        self._source, self._table = source, read_toml(source.file, "scenario")
        verdict, is_rate = source.verdict, is_a_rate(source, [])
        if verdict.sections:
            raise Refusal(f"{source.file} is an ablation already. Name the scenario that it was made from.")
        if not (verdict.better or is_rate):
            raise Refusal(
                f"{source.file}: to say what helps, `ablate` must know which way {verdict.criterion} is "
                'better. Add better = "higher" or better = "lower" to [verdict].'
            )
        self.margin = margin or verdict.margin
        if is_rate and (self.margin or 0) >= 1:
            raise Refusal(f"{verdict.criterion} is a rate. Give the margin as a fraction: 0.1 for 10 points.")

    def of_mixes(
        self, name: str, file: str, parts: list[Part], layout: Layout, rules: Table, repetitions: int | None
    ) -> Table:
        """Return the ablation. `rules` has the keys that give each cell its mixes."""
        source, enough = self._source, math.ceil(RUNS / len(layout.cells) / len(self._source.tasks))
        table = self._derived(name, f"Which parts of {file} earn their tokens?", rules)
        table["protocol"]["repetitions"] = repetitions or min(source.repetitions, enough)
        for cell, by_task in layout.cells.items():
            if layout.dealt:  # Two cells may be dealt the same mix on a task, which is no mistake.
                table["variants"][cell] |= {"description": "Another mix on each task", "control": True}
                continue
            mix = next(iter(by_task.values()))
            left_out = "; ".join(part.title for part, has in zip(parts, mix, strict=True) if not has)
            table["variants"][cell]["description"] = f"Without: {left_out}" if left_out else "The whole file"
        table["verdict"]["sections"] = [
            asdict(layout.section(number, part.title, part.tokens)) for number, part in enumerate(parts)
        ]
        return table

    def of_trimmed(self, name: str, file: str, whole: str, trimmed: str, is_rate: bool) -> Table:
        """Return the test of the trimmed file. A number's margin has no default, so it may lack one."""
        rules = {WHOLE: {"context": {"file": whole}}, TRIMMED: {"context": {"file": trimmed}}}
        table = self._derived(name, f"Is the trimmed {file} no worse than the whole?", rules)
        most = usual_repetitions(len(self._source.tasks))
        table["protocol"]["repetitions"] = most
        if margin := self.margin or (is_rate and USUAL_MARGIN):
            table["verdict"]["margin"] = margin
        if not any(validator.mode == "form" for validator in self._source.validators):
            table["protocol"]["looks"] = usual_looks(most)
        return table

    def _derived(self, name: str, title: str, rules: Table) -> Table:
        """Return a scenario with these cells, of which the first is the reference."""
        given, own = self._table, self._reference()
        table = {key: value for key, value in given.items() if key not in ("axes", "values")}
        head = {"name": name, "title": title} | _without(
            given.get("scenario", {}), "name", "title", "hypothesis"
        )
        if "presets" in table:
            table["presets"] = {key: _without(keys, *_OWN_KEYS) for key, keys in given["presets"].items()}
        question = {
            "reference": next(iter(rules)),
            "better": self._source.verdict.better or "higher",
            "claim": "these_tasks",
        }
        return (
            {"scenario": head}
            | _without(table, "scenario")
            | {
                "protocol": _without(given["protocol"], "looks"),
                "variants": {cell: own | keys for cell, keys in rules.items()},
                "verdict": _without(given["verdict"], "margin", "max_cost_ratio") | question,
            }
        )

    def _reference(self) -> Table:
        """Return what the reference cell changes, other than the rules."""
        table, cell = self._table, self._source.cells[self._source.verdict.reference]
        own: Table = dict(table.get("variants", {}).get(cell.name, {}))
        # What an axis's first value sets gives way to what another axis changes.
        for axis, value in sorted(cell.axes.items(), key=lambda pair: pair[1] != table["axes"][pair[0]][0]):
            preset = {} if value == table["axes"][axis][0] else {"use": [value]}
            block = table.get("values", {}).get(axis, {}).get(value, preset)
            own |= block | {
                key: own[key] + block[key] for key in {"use", "harness"} & own.keys() & block.keys()
            }
        if not (cell.axes or cell.name in table.get("variants", {})):
            raise Refusal(
                f"{self._source.file}: `ablate` takes its set-up from the reference, and {cell.name!r} comes "
                "from [axes] include. Declare it under [variants], or choose another reference."
            )
        return _without(own, *_OWN_KEYS)


def _without(table: Table, *keys: str) -> Table:
    return {key: value for key, value in table.items() if key not in keys}
