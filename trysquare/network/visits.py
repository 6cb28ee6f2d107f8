"""The hosts that a command reached or was refused, kept in a file so that they outlive a killed launch."""

from contextlib import suppress
from pathlib import Path

MOST_HOSTS = 100
_FILE = "visits"


class Visits:
    def __init__(self, folder: Path) -> None:
        self._file = folder / _FILE
        lines = self._file.read_text().splitlines() if self._file.exists() else []
        self.reached, self.refused = ([line[1:] for line in lines if line[:1] == sign] for sign in "+-")

    def note(self, host: str, *, allowed: bool) -> None:
        hosts = self.reached if allowed else self.refused
        if host not in hosts and len(hosts) < MOST_HOSTS:
            hosts.append(host)
            with suppress(OSError), self._file.open("a") as file:
                file.write(f"{'+' if allowed else '-'}{host}\n")
