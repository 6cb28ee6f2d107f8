"""Work that many threads ask for and that must be done once."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from trysquare.errors import DamagedTree

T = TypeVar("T")


class _Work:
    def __init__(self) -> None:
        self.done = threading.Event()
        self.result: Any = None
        self.error: BaseException | None = None


class Once:
    """The first caller for a key does the work. The others wait, and get its result or its error."""

    def __init__(self) -> None:
        self._work: dict[Hashable, _Work] = {}

    def __call__(self, key: Hashable, do: Callable[[], T]) -> T:
        if (work := self._work.setdefault(key, own := _Work())) is own:
            try:
                work.result = do()
            except BaseException as error:
                work.error = error
                if isinstance(error, DamagedTree | OSError):
                    self.forget(key)  # The machine's mishap may be over by the next call.
            work.done.set()
        work.done.wait()
        if work.error:
            raise work.error
        return cast(T, work.result)

    def forget(self, key: Hashable) -> None:
        self._work.pop(key, None)
