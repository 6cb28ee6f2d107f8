"""Stops what an agent sends, while the answers that are on their way still reach it."""

import asyncio
import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

from trysquare.network.relay import Check

_STALL = 1.0
"""A connection hangs for this many seconds before it is cut, so that an agent which is ended first does not
report a failure of its provider."""


class Valve:
    """The proxy's thread uses it, and another may shut it and read `spared_until`."""

    def __init__(self, spared: Collection[str] = ()) -> None:
        """A tunnel that is open to one of the `spared` hosts goes on in both directions."""
        self.is_shut = False
        self.spared_until: dict[object, float] = {}
        """This has the monotonic time at which each tunnel to a spared host closed, or else infinity."""
        self._spared = spared

    async def let_out(self, client: asyncio.StreamWriter) -> None:
        while self.is_shut:
            await asyncio.sleep(_STALL)
            # Claude Code stores a new token only once its next request has ended, in whatever way.
            if self.spared_until:
                client.transport.abort()
                raise ConnectionAbortedError

    @contextmanager
    def tunnel(self, host: str, client: asyncio.StreamWriter) -> Iterator[Check]:
        """Yield the check for what the client sends to this host."""
        if host not in self._spared or self.is_shut:
            yield partial(self.let_out, client)
            return
        tunnels, key = self.spared_until, object()
        tunnels[key] = math.inf
        try:
            yield partial(asyncio.sleep, 0)
        finally:
            tunnels[key] = time.monotonic()
