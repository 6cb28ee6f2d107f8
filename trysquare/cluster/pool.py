"""The scheduler's workers, and whose turn it is on their slots."""

import logging
import math
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from trysquare.cluster.member import Disconnected, Member
from trysquare.errors import Interrupted, Refusal
from trysquare.spec.model import Cluster

CONNECT_SECONDS = 4
RETURN_SECONDS = 30
"""How long a launch waits when it has no worker left: a nanny restarts one within seconds."""


class Pool:
    """Any thread may use it. It chooses the worker itself, because a call needs files that only some have."""

    def __init__(self, cluster: Cluster, state: tuple[Any, ...], stopping: Callable[[], bool]) -> None:
        """Once `stopping` says so, the calls in flight are ended and no other starts."""
        self._client = _connect(cluster)
        self._state = state
        self._members: dict[str, Member] = {}
        self._barred: set[Member] = set()
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._connected = True
        self._had_workers_at = -math.inf
        self._stopping = stopping
        self._refresh()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def members(self) -> list[Member]:
        with self._changed:
            return [m for m in self._members.values() if not m.gone and m not in self._barred]

    def bar(self, member: Member) -> None:
        self._barred.add(member)

    @contextmanager
    def slot(self) -> Iterator[Member]:
        """Hold a slot. Callers are served in turn, so that runs start in their interleaved order."""
        with self._changed:
            self._queue.append(turn := object())
            try:
                while not (member := self._free(turn)):
                    self._changed.wait()
            finally:
                self._queue.remove(turn)
                self._changed.notify_all()
            member.busy += 1
        try:
            yield member
        finally:
            with self._changed:
                member.busy -= 1
                self._changed.notify_all()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join(CONNECT_SECONDS)
        with suppress(OSError):
            self._client.close()

    def _free(self, turn: object) -> Member | None:
        if self._stopping():
            raise Interrupted
        if not self._connected:
            raise Disconnected
        if not self.members and time.monotonic() - self._had_workers_at > RETURN_SECONDS:
            raise Refusal(
                "The cluster has no worker. Start one with `dask worker`, then run again to resume."
            )
        free = [member for member in self.members if member.busy < member.slots]
        return min(free, key=lambda m: m.busy / m.slots) if free and self._queue[0] is turn else None

    def _watch(self) -> None:
        while self._connected and not self._closed.wait(0.25):
            try:
                self._refresh()
            except Exception:
                self._connected = False
            with self._changed:
                self._changed.notify_all()

    def _refresh(self) -> None:
        """Bring the list of workers up to date, since they come and go while a matrix runs."""
        present: dict[str, int] = self._client.nthreads()
        for address, member in list(self._members.items()):
            if address not in present or member.gone:
                member.give_up()
                with self._changed:
                    del self._members[address]
            elif self._stopping():
                member.end_session()
        for address in () if self._stopping() else present.keys() - self._members.keys():
            member = Member(self._client, address, present[address], self._state)
            with self._changed:
                self._members[address] = member
        if self.members:
            self._had_workers_at = time.monotonic()


def _connect(cluster: Cluster) -> Any:
    try:
        import distributed
    except ImportError:
        raise Refusal(
            "[cluster] needs Dask. Install trysquare with its extra: pip install 'trysquare[cluster]'"
        ) from None
    # Its log would tell again, with a traceback, what our refusals say.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    dask: Any = distributed
    files = dict(zip(("tls_ca_file", "tls_client_cert", "tls_client_key"), cluster.tls, strict=False))
    security = dask.Security(**files, require_encryption=True) if files else None
    try:
        return dask.Client(cluster.address, timeout=CONNECT_SECONDS, security=security, set_as_default=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise Refusal(
            f"Cannot reach the scheduler at {cluster.address}: {error.__cause__ or error}\n"
            "Start it with `dask scheduler`, correct [cluster] in trysquare.toml, "
            "or remove that table to run here."
        ) from None
