"""Chooses the mixes of parts to run: each part is in half of them, and each pair of parts in a quarter."""

from itertools import count

Signs = list[list[int]]

RUNS = 480
"""This many runs find a section that is worth 10 points, as benchmarks/verdicts.py shows."""
_FEW_MIXES = 16


def mirror_fits(parts: int, tasks: int) -> bool:
    """Say whether the mirrored design has few mixes, or takes no more runs than the answer does anyway."""
    return (size := len(mixes(parts, mirror=True))) <= _FEW_MIXES or size * tasks <= RUNS


def mixes(parts: int, mirror: bool) -> list[tuple[bool, ...]]:
    """Return which parts each mix has. The first has them all.

    A mirrored design also holds the opposite of each mix, so that what two parts do together
    cannot pass for the effect of a third.
    """
    signs = next(filter(None, map(_hadamard, count(parts if mirror else parts + 1))))
    rows = [row[:parts] for row in signs] if mirror else [row[1 : parts + 1] for row in signs]
    rows += [[-sign for sign in row] for row in rows] if mirror else []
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
