"""One worker, as the coordinator sees it."""

import pickle
import secrets
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import cached_property
from importlib.metadata import version
from typing import Any, Concatenate, ParamSpec, TypeVar

from trysquare.cluster import session
from trysquare.cluster.session import Lost
from trysquare.errors import Refusal

P = ParamSpec("P")
T = TypeVar("T")


class Disconnected(Refusal):
    """The scheduler is out of reach. What the workers had finished is still on their disks."""

    def __init__(self) -> None:
        super().__init__("The connection to the scheduler is lost. Mend that, then run again to resume.")


class Member:
    def __init__(self, client: Any, address: str, slots: int, state: tuple[Any, ...]) -> None:
        """`state` is the class of the session's `WorkerState`, followed by its arguments."""
        self.address = address
        self.slots = slots
        self.busy = 0
        self.gone = False
        self._client = client
        self._futures: set[Any] = set()
        self._session_task = self._submit(session.begin, version("trysquare"), state)

    def call(self, function: Callable[Concatenate[Any, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        """Call the function at most once, on this worker, with the session's state as its first argument."""
        future = self._submit(session.serve, self._session, (function, *arguments))
        try:
            answer: T = self._result(future)
            return answer
        finally:
            self._futures.discard(future)
            future.release()

    def end_session(self) -> None:
        """Have the worker stop the calls in flight, which still answer."""
        self._session_task.release()

    def give_up(self) -> None:
        """Cancel the calls in flight, since a task that is pinned to a dead worker would wait for ever."""
        self.gone = True
        self._client.cancel(list(self._futures))

    @cached_property
    def _session(self) -> str:
        return str(self._result(self._session_task))

    def _submit(self, task: Callable[[bytes, str, bytes], bytes], word: str, payload: object) -> Any:
        if self._client.status != "running":
            raise Disconnected
        # A key of its own, or Dask would merge equal repetitions. Bytes, or it would search them for tasks.
        key = f"trysquare-{secrets.token_hex(16)}"
        pinned = {"key": key, "workers": [self.address], "allow_other_workers": False, "retries": 0}
        future = self._client.submit(task, key.encode(), word, pickle.dumps(payload), **pinned)
        self._futures.add(future)
        if self.gone:
            self.give_up()
        return future

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            reply = future.result()
        except KilledWorker:
            raise Lost from None
        except (CancelledError, OSError):
            raise Lost if self.gone else Disconnected from None
        except Exception as error:
            raise Refusal(
                f"The cluster cannot execute a call ({error}). Install trysquare[cluster], in this "
                "machine's version, where the scheduler and each worker run."
            ) from None
        if isinstance(answer := pickle.loads(reply), Exception):
            raise answer
        return answer
