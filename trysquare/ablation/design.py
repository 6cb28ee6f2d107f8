"""Chooses the mixes of parts to run, so that on each task each part is in half of them."""

import math
import random
from collections.abc import Collection
from itertools import count
from typing import NamedTuple

from trysquare.spec.model import Section

Signs = list[list[int]]
Mix = tuple[bool, ...]
"""A mix says whether each part is there."""

WHOLE = "whole"
RUNS = 480
"""This many runs find a section that is worth 10 points, as benchmarks/verdicts.py shows."""


class Layout(NamedTuple):
    cells: dict[str, dict[str, Mix]]
    """Each cell has these mixes, by task. The first cell is the reference."""
    dealt: bool
    """Each task has mixes of its own, which must not be repeated."""

    def section(self, part: int, title: str, tokens: int) -> Section:
        by_task = {
            task: tuple(cell for cell, own in self.cells.items() if own[task][part])
            for task in next(iter(self.cells.values()))
        }
        return Section(title, tokens, by_task if self.dealt else next(iter(by_task.values())))


def layout(parts: int, tasks: Collection[str], seed: int) -> Layout:
    """Return the mirrored mixes if the tasks leave room for them all, and else deal each task its own.

    Each part is dealt to a random half of a task's runs, apart from the others. That is the very chance
    which the test of a claim assumes, so it holds whatever the other parts do, alone or together.
    """
    size = 2 * math.ceil(RUNS / 2 / len(tasks))
    if len(mixes(parts)) <= size:
        return mirrored(parts, tasks)
    chance = random.Random(seed)
    cells: dict[str, dict[str, Mix]] = {_name(number + 1): {} for number in range(size)}
    for task in tasks:
        # Only `random` is promised to give the same numbers in every version of Python.
        halves = [sorted(cells, key=lambda _: chance.random())[: size // 2] for _ in range(parts)]
        for cell, own in cells.items():
            own[task] = tuple(cell in half for half in halves)
    return Layout(cells, dealt=True)


def mirrored(parts: int, tasks: Collection[str]) -> Layout:
    return Layout({_name(n): dict.fromkeys(tasks, mix) for n, mix in enumerate(mixes(parts))}, dealt=False)


def mixes(parts: int) -> list[Mix]:
    """Return mixes that have each pair of parts in a quarter of them. The first has all the parts.

    The opposite of each mix is there too, or what two parts do together could pass for the effect of a third.
    """
    rows = [row[:parts] for row in next(filter(None, map(_hadamard, count(parts))))]
    rows += [[-sign for sign in row] for row in rows]
    return [tuple(sign > 0 for sign in row) for row in rows]


def _name(number: int) -> str:
    return f"mix-{number:02}" if number else WHOLE


def _hadamard(size: int) -> Signs | None:
    """Return orthogonal columns of signs, the first row and column all plus, for the sizes that it can."""
    if size == 2:
        return [[1, 1], [1, -1]]
    if size % 4:
        return None
    prime = size - 1
    if all(prime % divisor for divisor in range(2, prime)):  # Paley's construction.
        squares = {number**2 % prime for number in range(1, prime)}
        rows = [
            [1 if (column - row) % prime in squares else -1 for column in range(prime)]
            for row in range(prime)
        ]
        return [[1] * size, *([1, *row] for row in rows)]
    if not (half := _hadamard(size // 2)):
        return None
    # With the lower half's columns turned round, no pair of the first columns has a third as its product.
    turned = [row[:0:-1] for row in half]
    return [
        *([*row, *row[1:], 1] for row in half),
        *([1, *row, *(-sign for sign in row), -1] for row in turned),
    ]
