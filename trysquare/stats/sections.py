"""Weighs each section of a rules file: the runs that had it against those that did not."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from trysquare.stats.boundaries import Standard
from trysquare.stats.claims import mean_gaps
from trysquare.stats.gaps import Gap
from trysquare.stats.sample import MAIN_COSTS, Sample

_ORDER = ("helps", "hurts", "unclear")


class SectionEffect(Struct, frozen=True):
    title: str
    tokens: int
    verdict: Literal["helps", "hurts", "unclear"]
    """This is what is claimed on the criterion."""
    criterion: Gap | None
    spend: Gap | None
    """This is the gap on the first of the main costs that every run reported."""

    @property
    def saves(self) -> bool:
        return bool(self.spend and self.spend.established and self.spend.direction == "lower")

    @property
    def earns_its_place(self) -> bool:
        return self.verdict == "helps" or (self.verdict == "unclear" and self.saves)


def effects(sample: Sample, cells: Collection[str]) -> list[SectionEffect]:
    """Return the sections in the file's order. Each is held to the rule of a cell, as one of so many."""
    verdict, found = sample.verdict, []
    standard = Standard(len(verdict.sections) + 1)
    # A cell's mix may depend on the task, so each pair of the two gets a name of its own.
    rows = [row for row in sample.rows if row.cell in cells]
    names = {(row.cell, row.task or ""): repr((row.cell, row.task)) for row in rows}
    mixes = sample.only([replace(row, cell=names[row.cell, row.task or ""]) for row in rows])
    for section in verdict.sections:
        sides = {
            name: "with" if cell in section.cells_on(task) else "without"
            for (cell, task), name in names.items()
        }
        gaps = mean_gaps(mixes.pooled(sides, "without"), "with", standard)
        by_measure = {gap.measure: replace(gap, cell=section.title) for gap in gaps}
        gap = by_measure.get(sample.criterion.name) if sample.criterion else None
        word: Literal["helps", "hurts", "unclear"] = "unclear"
        if gap and gap.established:
            word = "helps" if gap.direction == verdict.better else "hurts"
        spend = next((by_measure[name] for name in MAIN_COSTS if name in by_measure), None)
        found.append(SectionEffect(section.title, section.tokens, word, gap, spend))
    return found


def ranked(found: list[SectionEffect]) -> list[SectionEffect]:
    """Put the sections that have a verdict first, by their effect, and then the rest, the longest first."""

    def place(one: SectionEffect) -> tuple[int, float, int]:
        size = abs(one.criterion.gap) if one.criterion and one.criterion.established else 0
        return _ORDER.index(one.verdict), -size, -one.tokens

    return sorted(found, key=place)
