"""Tries tasks for free, several at once, in a scratch folder that is removed afterwards."""

import fcntl
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

from msgspec.structs import replace

from trysquare.errors import Refusal
from trysquare.execution.executor import Executor
from trysquare.execution.host import Host
from trysquare.execution.requirements import Requirements
from trysquare.execution.scoring import Scorer
from trysquare.spec.model import Limits, Machine, digest
from trysquare.workspace.files import remove
from trysquare.workspace.source import own_workdir

T = TypeVar("T")
R = TypeVar("R")


def tasks_host(machine: Machine, limits: Limits, folder: Path, *, own_clones: bool = False) -> Host:
    """Return the host for an experiment's `folder`. `own_clones` keeps its clones apart from the runs'."""
    own_workdir(machine.workdir)
    scratch = machine.workdir / "suites" / digest(bytes(folder.resolve()))[:16]
    used = replace(machine, workdir=scratch, shared_workdir=machine.workdir) if own_clones else machine
    return Host(used, limits, scratch, [folder, machine.workdir])


def result_of(future: Future[R]) -> R:
    """Wait for a result. An endless wait would miss a Ctrl-C that came just as it began."""
    while not wait([future], timeout=1).done:
        pass
    return future.result()


class CheckPool:
    """Runs checks within a `with` block, then closes the executor. An experiment has one pool at a time."""

    def __init__(self, executor: Executor, concurrency: int) -> None:
        self.executor = executor
        self.scorer = Scorer(executor)
        self._concurrency = concurrency
        self._threads = ThreadPoolExecutor(concurrency)
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        scratch = self.executor.scratch
        scratch.parent.mkdir(exist_ok=True)
        lock = self._exits.enter_context(scratch.with_suffix(".lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal("Another `trysquare tasks` is at work on this experiment. Wait for it.") from None
        remove(scratch)
        self.executor.lock()
        self._exits.callback(remove, scratch)
        self._exits.callback(self.executor.close)
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.stop()
        self._threads.shutdown(cancel_futures=True)
        self._exits.close()

    def need_sandbox(self) -> None:
        if missing := self.executor.missing(Requirements()):
            raise Refusal("\n".join(missing))

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Yield each item with its result, in order, so that nothing depends on timing."""
        started: deque[tuple[T, Future[R]]] = deque()
        for item in items:
            started.append((item, self._threads.submit(work, item)))
            while started and (started[0][1].done() or len(started) >= 4 * self._concurrency):
                first, future = started.popleft()
                yield first, result_of(future)
        for item, future in started:
            yield item, result_of(future)
