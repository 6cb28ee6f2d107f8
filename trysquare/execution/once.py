"""Work that many threads ask for and that must be done once."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from trysquare.errors import DamagedTree

T = TypeVar("T")


class Once:
    """The first caller for a key does the work. The others wait, and get its result or its error."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def __call__(self, key: Hashable, work: Callable[[], T]) -> T:
        with self._lock:
            first = key not in self._futures
            future: Future[T] = self._futures.setdefault(key, Future())
        if first:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
                if isinstance(error, DamagedTree | OSError):
                    self.forget(key)  # The machine's mishap may be over by the next call.
        return future.result()

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._futures.pop(key, None)
