"""Orders commits so that the first few cover the repository's folders and the sizes of its changes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

T = TypeVar("T")
_SMALL, _MEDIUM = 15, 60
_INSTALL = 2.5


class Place(NamedTuple):
    folder: str = ""
    """This is the folder that a solution changes most."""
    lines: int = 0
    manifests: str = ""
    """Tasks with the same value share an install."""


def spread(items: Iterable[T], place: Callable[[T], Place], window: int) -> Iterator[T]:
    """Yield the items, each time the first whose folder and size have been yielded least.

    A further install weighs against an item too. Only `window` items are weighed at a time,
    since older commits are less likely to run with today's tools.
    """
    seen: Counter[object] = Counter()
    installed: set[str] = set()
    source = iter(items)

    def kinds(item: T) -> tuple[str, int]:
        folder, lines, _ = place(item)
        return folder, (lines > _SMALL) + (lines > _MEDIUM)

    def weight(item: T) -> float:
        return sum(seen[kind] for kind in kinds(item)) + _INSTALL * (place(item).manifests not in installed)

    while waiting := list(islice(source, window)):
        while waiting:
            item = waiting.pop(min(range(len(waiting)), key=lambda number: weight(waiting[number])))
            seen.update(kinds(item))
            installed.add(place(item).manifests)
            yield item
