"""The process that keeps a run's copy of a login in step with the user's file. It outlives a killed launch.

A provider spends a refresh token before its answer arrives, so an agent that is ended in between takes the
user's login with it. The keeper of a run that can renew therefore serves that run's proxy, and is asked
before the agent is ended. From then on it lets no request out, and waits for a renewal that is under way.

    login_keeper FOLDER [HOLD[,DOOR]] [DOOR_FOLDER ALLOWED...]    HOLD and DOOR are descriptors
"""

import math
import os
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from trysquare.agents.hosts import RENEWAL_HOSTS
from trysquare.agents.login_copy import RENEWS_EARLY, TICK, Entries, expiry, lent, settle
from trysquare.agents.logins import credentials
from trysquare.network.door import Door

if TYPE_CHECKING:
    from trysquare.network.valve import Valve

_LONGEST_RENEWAL = 20
"""An agent is left alone for at most this many seconds for a renewal that the proxy sees."""
_UNSEEN_RENEWAL = 5
"""It gets this many where a renewal would not be seen, if its token is due for one."""
_TO_STORE = 3
"""An agent stores a token within this many seconds of receiving it."""
_OUTLIVES_THE_HOLD = 5
"""An agent whose launch is dead is gone within this many seconds, once nothing holds its end back."""


class _Keeper:
    def __init__(self, folder: Path, hold: int | None, valve: "Valve | None", sees_renewals: bool) -> None:
        self._folder = folder
        self._hold = hold
        self._valve = valve
        self._sees_renewals = sees_renewals
        self._login: Entries = lent(folder)
        self._ending_since = math.inf

    def keep(self) -> None:
        """Settle again and again, until the launch says that the run is over, or the agent must be gone."""
        listened, deadline = [0, self._hold] if self._hold else [0], math.inf
        while time.monotonic() < deadline:
            for descriptor in select.select(listened, [], [], TICK)[0]:
                if descriptor == 0 and os.read(0, 1):
                    return
                listened.remove(descriptor)
                self._ending_since = min(self._ending_since, time.monotonic())
                if self._valve:
                    self._valve.is_shut = True
            with suppress(OSError):
                self._settle()
            if self._hold and self._ending_since < math.inf and not self._may_be_renewing():
                os.close(self._hold)
                listened, self._hold = [each for each in listened if each != self._hold], None
            if not listened and not self._hold:
                deadline = min(deadline, time.monotonic() + _OUTLIVES_THE_HOLD)

    def _settle(self) -> None:
        settle(self._folder)
        before, self._login = self._login, lent(self._folder)
        if self._valve and credentials("", before) != credentials("", self._login):
            self._valve.spared_until = {}

    def _may_be_renewing(self) -> bool:
        now = time.monotonic()
        if self._valve and self._sees_renewals:
            closed = max(self._valve.spared_until.copy().values(), default=-math.inf)
            return now < min(closed + _TO_STORE, self._ending_since + _LONGEST_RENEWAL)
        return now < self._ending_since + _UNSEEN_RENEWAL and expiry(self._login) < time.time() + RENEWS_EARLY


def main(folder: str, descriptors: str, door_folder: str = "", *allowed: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # A signal sent to every process must leave us to finish.
    hold, _, deliveries = descriptors.partition(",")
    with ExitStack() as stack:
        valve = None
        if deliveries:
            from trysquare.network.proxy import serving  # It loads asyncio.
            from trysquare.network.valve import Valve

            door, valve = Door(Path(door_folder), allowed, dict(os.environ)), Valve(RENEWAL_HOSTS)
            stack.enter_context(serving(door, socket.socket(fileno=int(deliveries)), valve))
        sees_renewals = not RENEWAL_HOSTS.isdisjoint(allowed)
        _Keeper(Path(folder), int(hold) if hold else None, valve, sees_renewals).keep()


if __name__ == "__main__":
    main(*sys.argv[1:])
