"""Containers that only hold a private network. They last for a launch, and serve one door at a time."""

import secrets
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import Popen

from trysquare.network.door import Door

PATIENCE = 60


class Holders:
    """Any thread may use it. A holder ends when its input closes, so also when we are killed."""

    def __init__(self) -> None:
        self._clients: dict[str, Popen[bytes]] = {}
        self._idle: list[str] = []
        self._loans: dict[Path, tuple[Path, list[str]]] = {}

    @contextmanager
    def lending(self, folder: Path, scratch: Path) -> Iterator[None]:
        self._loans[folder] = scratch, []
        try:
            yield
        finally:
            self._idle.extend(self._loans.pop(folder)[1])

    def serving(self, door: Door, start: Callable[[str, Path], "Popen[bytes]"]) -> str:
        """Return the name of the door's holder, or nothing. `start` takes a name and a folder to show.

        The door gets its sockets with its first command, and no sooner, since a keeper may take it over.
        """
        scratch, lent = self._loans.get(door.folder, (None, []))
        while scratch and not lent:
            try:
                name = self._idle.pop()
            except IndexError:
                name = f"trysquare-{secrets.token_hex(8)}"
                self._clients[name], scratch = start(name, scratch), None
            if _opens(self._clients[name], door):
                lent.append(name)
            else:
                with self._clients.pop(name) as client:
                    client.kill()
        return "".join(lent)

    def close(self) -> None:
        for client in self._clients.values():
            assert client.stdin
            client.stdin.close()
        for client in self._clients.values():
            with client:
                client.wait()


def _opens(client: "Popen[bytes]", door: Door) -> bool:
    assert client.stdin and client.stdout
    with suppress(BrokenPipeError):
        client.stdin.write(f"{door.request}\n".encode())
        return bool(select.select([client.stdout], [], [], PATIENCE)[0] and client.stdout.read(1))
    return False
