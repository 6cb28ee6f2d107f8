"""Chooses the mixes of parts to run: each part is in half of them, and each pair of parts in a quarter."""

from itertools import count

Signs = list[list[int]]

RUNS = 480
"""This many runs find a section that is worth 10 points, as benchmarks/verdicts.py shows."""


def mixes(parts: int) -> list[tuple[bool, ...]]:
    """Return which parts each mix has. The first has them all.

    The opposite of each mix is there too, or what two parts do together could pass for the effect of a third.
    """
    rows = [row[:parts] for row in next(filter(None, map(_hadamard, count(parts))))]
    rows += [[-sign for sign in row] for row in rows]
    return [tuple(sign > 0 for sign in row) for row in rows]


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
