"""Runs a command in a network of its own, where the scripted model is all that there is."""

import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from trysquare.rehearsal.server import ScriptedModel

_OWN_NETWORK = ("--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "--")
# A socket stays in the network where it was made, whoever holds it.
_LISTEN_THEN_RUN = """
import os, socket, sys
door, port, *argv = sys.argv[1:]
with socket.create_server(("127.0.0.1", int(port))) as listener, socket.socket(socket.AF_UNIX) as outside:
    outside.connect(door)
    socket.send_fds(outside, [b"."], [listener.fileno()])
os.execvp(argv[0], argv)
"""


@cache
def available() -> bool:
    """Return whether it works here. It takes bubblewrap, and room for the agent's own sandbox inside."""
    twice = ["bwrap", *_OWN_NETWORK] * 2
    return (
        bool(shutil.which("bwrap")) and not subprocess.run([*twice, "true"], capture_output=True).returncode
    )


@contextmanager
def own_network(model: ScriptedModel) -> Iterator[list[str]]:
    """Give the words to put before a command, which then finds the model at its usual address."""
    with ExitStack() as stack:
        path = str(Path(stack.enter_context(TemporaryDirectory()), "door"))
        door = stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        listeners = [door]

        def adopt() -> None:
            with suppress(OSError):
                while True:
                    with door.accept()[0] as inside:
                        for descriptor in socket.recv_fds(inside, 1, 1)[1]:
                            listeners.append(stack.enter_context(socket.socket(fileno=descriptor)))
                            threading.Thread(target=serve, args=listeners[-1:], daemon=True).start()

        def serve(listener: socket.socket) -> None:
            with suppress(OSError):
                while True:
                    model.process_request(*listener.accept())

        threading.Thread(target=adopt, daemon=True).start()
        listen = [sys.executable, "-I", "-S", "-c", _LISTEN_THEN_RUN, path, str(model.server_port)]
        try:
            yield [str(shutil.which("bwrap")), *_OWN_NETWORK, *listen]
        finally:
            for listener in listeners:
                listener.shutdown(socket.SHUT_RDWR)  # Wakes the thread that waits on it.
