"""What a sandbox must know in order to connect a command to the proxy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from trysquare.processes.supervisor import PYTHON
from trysquare.spec.network import local_services

if TYPE_CHECKING:
    import socket

PROXY_PORT = 28_471
"""The proxy has this port in every private network. It is below the ports that the kernel hands out."""
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
)
OPENER = Path(__file__).with_name("opener.py")


class Door(Struct, frozen=True):
    """The way out of a private network."""

    folder: Path
    allowed: tuple[str, ...] = ()
    upstream: dict[str, str] = {}
    """These variables name the user's own proxy, if any."""

    @property
    def services(self) -> dict[int, str]:
        """These ports of the private loopback lead to the same port of this machine, each at its address."""
        return local_services(self.allowed)

    @property
    def opener(self) -> list[str]:
        """The command that makes the proxy's sockets in a private network."""
        return [*PYTHON, str(OPENER), str(self.folder), ",".join(map(str, [PROXY_PORT, *self.services]))]

    @property
    def request(self) -> str:
        """The line that asks the same of an opener which stays in its network."""
        return " ".join(os.fsencode(word).hex() for word in self.opener[-2:])

    @property
    def variables(self) -> dict[str, str]:
        """The variables that send a program through the proxy, but for its own loopback."""
        direct = ",".join(dict.fromkeys(["localhost", "127.0.0.1", "::1", *self.services.values()]))
        proxies = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{PROXY_PORT}")
        return proxies | {"NO_PROXY": direct, "no_proxy": direct}

    @property
    def certificates(self) -> dict[str, str]:
        """The user's variables that name their own authorities, which a company's proxy signs with."""
        paths = {name: os.environ.get(name, "") for name in CERTIFICATE_VARIABLES}
        return {name: os.path.abspath(path) for name, path in paths.items() if os.path.exists(path)}  # noqa: PTH100, PTH110

    def listen(self) -> "socket.socket":
        """Return the socket at which the opener delivers from now on, in place of any earlier one."""
        # Only a launch needs these, and every command imports this module.
        import socket

        from trysquare.network.opener import DOOR, door_in

        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / DOOR).unlink(missing_ok=True)
        door, folder = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), os.open(self.folder, os.O_RDONLY)
        try:
            door.bind(door_in(folder))
        finally:
            os.close(folder)
        return door
