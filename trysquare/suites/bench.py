"""Where tasks are tried for free: several at once, each in a site that is removed when it is done."""

import fcntl
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self, TypeVar

from msgspec.structs import replace

from trysquare import sandbox
from trysquare.errors import Interrupted, Refusal
from trysquare.measuring.readiness import cannot_isolate
from trysquare.measuring.site import Site
from trysquare.spec.model import Contents, Limits, Machine, digest
from trysquare.workspace.files import remove
from trysquare.workspace.source import own_workdir

T = TypeVar("T")
R = TypeVar("R")


class Bench:
    """Use as a context manager. One at a time works on an experiment's `folder`."""

    def __init__(self, machine: Machine, load: Limits, folder: Path, *, own_clones: bool = False) -> None:
        """With `own_clones`, repositories are cloned apart from those that runs use, and removed after."""
        self._workdir = machine.workdir
        self._folder = folder
        self.scratch = machine.workdir / "suites" / digest(bytes(folder.resolve()))[:16]
        self.machine = replace(machine, workdir=self.scratch) if own_clones else machine
        self.load = load
        self._sites: dict[str, Site] = {}
        self._uses: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._stopped = False
        self._pool = ThreadPoolExecutor(load.concurrency)
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        own_workdir(self._workdir)
        self.scratch.parent.mkdir(exist_ok=True)
        lock = self._exits.enter_context(self.scratch.with_suffix(".lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(f"Another `trysquare tasks` is at work in {self._folder}. Wait for it.") from None
        remove(self.scratch)
        self.scratch.mkdir()
        self._exits.callback(remove, self.scratch)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopped = True
            for site in self._sites.values():
                site.processes.stop()
        self._pool.shutdown(cancel_futures=True)
        for site in self._sites.values():
            site.__exit__()
        self._exits.close()

    def need_sandbox(self) -> None:
        if problem := cannot_isolate(self.machine, sandbox.choose(self.machine.isolation)):
            raise Refusal(problem)

    @contextmanager
    def site(self, key: str, contents: Contents, uses: int = 1) -> Iterator[Site]:
        """Shared by the `uses` callers that give this key, so that their `setup` runs once."""
        with self._lock:
            if self._stopped:
                raise Interrupted
            if key not in self._sites:
                hidden = [self._folder, self._workdir]
                site = Site(self.machine, contents, self.load, self.scratch / key[:16], hidden)
                self._sites[key] = site.__enter__()
            site = self._sites[key]
        try:
            yield site
        finally:
            with self._lock:
                self._uses[key] += 1
                if last := self._uses[key] == uses:
                    del self._sites[key]
            if last:
                site.__exit__()
                remove(site.scratch)

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """In the items' order, so that the outcome does not depend on timing. Reads only a little ahead."""
        started: deque[tuple[T, Future[R]]] = deque()
        for item in items:
            started.append((item, self._pool.submit(work, item)))
            while started and (started[0][1].done() or len(started) >= 4 * self.load.concurrency):
                first, future = started.popleft()
                yield first, future.result()
        for item, future in started:
            yield item, future.result()
