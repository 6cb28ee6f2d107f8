"""Orders commits so that the first few cover the repository's folders and the sizes of its changes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
_SMALL, _MEDIUM = 15, 60


def spread(items: Iterable[T], place: Callable[[T], tuple[str, int]], window: int) -> Iterator[T]:
    """Yield the items, each time the first whose folder and size have been yielded least.

    `place` gives an item's folder and its number of changed lines. Only `window` items are weighed at a time,
    since older commits are less likely to run with today's tools.
    """
    seen: Counter[object] = Counter()
    source = iter(items)

    def kinds(item: T) -> tuple[str, int]:
        folder, lines = place(item)
        return folder, (lines > _SMALL) + (lines > _MEDIUM)

    while waiting := list(islice(source, window)):
        while waiting:
            item = waiting.pop(
                min(range(len(waiting)), key=lambda n: sum(seen[k] for k in kinds(waiting[n])))
            )
            seen.update(kinds(item))
            yield item
