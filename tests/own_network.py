"""A network namespace for a test, which has only loopback and the servers that the test started."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import need

_BWRAP = [str(shutil.which("bwrap")), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
# A socket stays in the network where it was made, whoever holds it.
_LISTEN_THEN_RUN = """
import os, socket, sys
door, ports, *argv = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as outside:
    outside.connect(door)
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split()]
    socket.send_fds(outside, [b"."], [listener.fileno() for listener in listeners])
os.execvp(argv[0], argv)
"""


@cache
def _works():
    twice = [*_BWRAP, "--"] * 2
    return shutil.which("bwrap") and not subprocess.run([*twice, "true"], capture_output=True).returncode


@contextmanager
def serving(servers, names=()):
    """Yield the words to put before a command, which then finds each server at its port of loopback.

    `servers` are `socketserver` servers by port. `names` are host names that lead to that loopback.
    """
    need(_works(), "bwrap cannot give the test a network of its own here")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        door = stack.enter_context(socket.create_server(str(folder / "door"), family=socket.AF_UNIX))
        (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
        listeners = [door]

        def adopt():
            with suppress(OSError):
                while True:
                    with door.accept()[0] as inside:
                        for descriptor in socket.recv_fds(inside, 1, 20)[1]:
                            listeners.append(stack.enter_context(socket.socket(fileno=descriptor)))
                            threading.Thread(target=serve, args=listeners[-1:], daemon=True).start()

        def serve(listener):
            with suppress(OSError):
                while True:
                    servers[listener.getsockname()[1]].process_request(*listener.accept())

        threading.Thread(target=adopt, daemon=True).start()
        options = ["--ro-bind", str(folder / "hosts"), "/etc/hosts"]
        if os.getuid() and min(servers) < 1024:
            options += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
        listen = [sys.executable, "-I", "-S", "-c", _LISTEN_THEN_RUN, str(folder / "door")]
        try:
            yield [*_BWRAP, *options, "--", *listen, " ".join(map(str, servers))]
        finally:
            for listener in listeners:
                listener.shutdown(socket.SHUT_RDWR)  # Wakes the thread that waits on it.
