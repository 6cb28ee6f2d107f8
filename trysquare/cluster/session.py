"""A worker's side of one launch.

Dask executes a task again when its result is lost, and a paid run must not be. So a call counts only
in the session that it names, which lives in one process, and only once there.
"""

import pickle
import secrets
import threading
import time
import traceback
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Protocol

from trysquare.errors import Refusal


class Lost(Exception):
    """The worker went away, and with it the call."""


class WorkerState(Protocol):
    """What a session keeps between calls. Each call gets it as its first argument."""

    def stop(self) -> None:
        """End the calls in flight."""

    def close(self) -> None: ...


class Session:
    def __init__(self, state: WorkerState) -> None:
        self._state = state
        self._claimed: set[bytes] = set()
        self._in_flight = 0
        self._open = True
        self._changed = threading.Condition()

    def call(self, key: bytes, function: Callable[..., object], *arguments: object) -> object:
        with self._changed:
            if not self._open or key in self._claimed:
                raise Lost
            self._claimed.add(key)
            self._in_flight += 1
        try:
            return function(self._state, *arguments)
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._open = False
            self._state.stop()
            self._changed.wait_for(lambda: not self._in_flight)
        self._state.close()


_sessions: dict[str, Session] = {}


def begin(key: bytes, wanted: str, payload: bytes) -> bytes:
    """Open a session, as the Dask task `key`. It lasts while a living coordinator holds that task."""
    import distributed

    worker = distributed.get_worker()

    def watch(name: str) -> None:
        # A worker that has lost its scheduler closes, but would wait for its tasks first.
        while key.decode() in worker.state.tasks and worker.status.name not in ("closing", "closed"):
            time.sleep(0.1)
        _sessions.pop(name).close()

    def start() -> str:
        if (own := version("trysquare")) != wanted:
            raise Refusal(f"It has trysquare {own}, and this machine {wanted}. Install the same on both.")
        make, *arguments = pickle.loads(payload)
        # Drawn here, so that a restarted worker which executes this task again has another name.
        name = secrets.token_hex(8)
        _sessions[name] = Session(make(*arguments))
        threading.Thread(target=watch, args=[name], daemon=True).start()
        return name

    return _reply(start)


def serve(key: bytes, name: str, payload: bytes) -> bytes:
    """Make one call in the session `name`, as the Dask task `key`."""
    if not (session := _sessions.get(name)):
        return pickle.dumps(Lost())
    return _reply(lambda: session.call(key, *pickle.loads(payload)))


def _reply(work: Callable[[], Any]) -> bytes:
    """Return the result or the error as a value. Dask would log the arguments of a task that raises."""
    try:
        return pickle.dumps(work())
    except Exception as error:
        error.add_note("".join(["On the worker:\n", *traceback.format_tb(error.__traceback__)]))
        return pickle.dumps(error)
