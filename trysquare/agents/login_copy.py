"""Lends a run a copy of the user's login, and brings a renewed token back.

A refresh token works once. So one run at a time holds a lock and gets it. Any other gets the access token
alone, and waits unless that will outlast the run. A process of its own, `login_keeper`, keeps each copy in
step with the user's file, so that a renewed token gets there at once, even if the launch is killed.
"""

import base64
import fcntl
import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from trysquare.agents.logins import Login, content, credentials, is_own_file
from trysquare.errors import Interrupted
from trysquare.network.door import Door
from trysquare.processes.supervisor import HOLD

Entries = dict[str, Any]
RENEWS_EARLY = 600
"""An agent may renew a token this many seconds before it expires."""
TICK = 0.05
_REFRESH = re.compile(r"refresh(_?token)?", re.IGNORECASE)


class _Loan(Struct):
    """What has been lent. It is kept in the attempt's folder, outside the agent's reach."""

    file: str
    name: str
    keys: tuple[str, ...] | None
    may_renew: bool
    lent: Entries = {}
    """The user's entries as they were when the copy last agreed with them."""
    secrets: list[tuple[str, str]] = []

    def users(self) -> Entries:
        return {key: value for key, value in content(Path(self.file)).items() if key in (self.keys or [key])}

    def note(self, entries: Entries, folder: Path) -> None:
        self.lent = entries
        self.secrets = sorted({*self.secrets, *credentials("login", entries).items()})
        _write_private(folder / "login.json", msgspec.json.encode(self))

    def give(self, entries: Entries, folder: Path) -> None:
        self.note(entries, folder)
        given = entries if self.may_renew else _without_refresh_token(entries)
        _write_private(folder / "home" / self.name, json.dumps(given, indent=2).encode())


@contextmanager
def lend(
    login: Login, folder: Path, seconds: float, stopped: Callable[[], bool], door: Door | None = None
) -> Iterator[None]:
    """Put a copy in `folder`'s home for a run of at most `seconds`. This may have to wait for another run."""
    file = login.file.resolve()
    loan = _Loan(str(file), login.name, login.keys, may_renew=False)
    with ExitStack() as stack:
        stack.callback(os.close, lock := os.open(file.parent, os.O_RDONLY))
        # A token that could not be saved must not be renewed at all.
        while os.access(file, os.W_OK):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                loan.may_renew = True
            if loan.may_renew or expiry(loan.users()) > time.time() + seconds + RENEWS_EARLY:
                break
            if stopped():
                raise Interrupted
            time.sleep(TICK)
        (folder / "home" / login.name).parent.mkdir(parents=True, exist_ok=True)
        loan.give(loan.users(), folder)
        stack.callback(settle, folder)
        keeper = _start_keeper(folder, lock, door, loan.may_renew and expiry(loan.lent) < math.inf)
        stack.callback(keeper.communicate, b".")
        yield


def _start_keeper(folder: Path, lock: int, door: Door | None, can_renew: bool) -> "subprocess.Popen[bytes]":
    """Start the keeper. For a run that can renew, it holds the agent's end back and takes over its door."""
    with ExitStack() as stack:
        passed: list[int] = []
        if can_renew:
            (folder / "logs").mkdir(exist_ok=True)
            os.mkfifo(hold := folder / "logs" / HOLD, 0o600)
            passed.append(stack.enter_context(hold.open("r+b", 0)).fileno())
            passed += [stack.enter_context(door.listen()).fileno()] if door else []
        words = [",".join(map(str, passed)), *((str(door.folder), *door.allowed) if door else ())]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "trysquare.agents.login_keeper", folder, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock, *passed],
            env=os.environ | (door.upstream if door else {}),
            start_new_session=True,
        )


def lent(folder: Path) -> Entries:
    """Return the user's entries as they were when the copy last agreed with them."""
    return msgspec.json.decode((folder / "login.json").read_bytes(), type=_Loan).lent


def settle(folder: Path) -> dict[str, str]:
    """Bring the user's file and the copy into step, and return every credential that the copy has held."""
    if not (receipt := folder / "login.json").exists():
        return {}
    loan = msgspec.json.decode(receipt.read_bytes(), type=_Loan)
    users, path = loan.users(), folder / "home" / loan.name
    copy = content(path) if is_own_file(path, folder / "home") else {}
    # An entry that the user's own agent changed meanwhile stands. So does one that lost a token in the copy.
    renewed = {
        key: value
        for key, value in copy.items()
        if loan.may_renew and key in (loan.keys or [key]) and value != users.get(key) == loan.lent.get(key)
        if credentials("", {key: value}).keys() >= credentials("", {key: users.get(key)}).keys()
    }
    if renewed and users:
        whole = content(Path(loan.file)) | renewed
        _write_private(Path(loan.file), json.dumps(whole, indent=2).encode())
        loan.note(loan.lent | renewed, folder)
    elif users and copy and users != loan.lent:
        loan.give(users, folder)
    seen = sorted({*loan.secrets, *credentials("login", copy).items()})
    return {f"{label} {number}": value for number, (label, value) in enumerate(seen, 1)}


def expiry(entry: object) -> float:
    """Return when the first token that can be renewed expires, in seconds since the epoch."""
    if not isinstance(entry, dict):
        return math.inf
    times = [expiry(value) for key, value in entry.items() if key != "mcpOAuth"]
    if any(_REFRESH.fullmatch(key) and value for key, value in entry.items()):
        times.append(_own_expiry(entry))
    with suppress(KeyError, ValueError, TypeError):
        # Codex goes by this age where its token does not say.
        if min(times) == 0:
            return datetime.fromisoformat(entry["last_refresh"]).timestamp() + 8 * 86_400
    return min(times, default=math.inf)


def _own_expiry(entry: Entries) -> float:
    """Return the time that an entry gives in milliseconds or in its token, and 0 if it gives none."""
    with suppress(KeyError, IndexError, ValueError, TypeError, AttributeError):
        if milliseconds := entry.get("expiresAt") or entry.get("expires"):
            return float(milliseconds) / 1000
        return float(json.loads(base64.urlsafe_b64decode(entry["access_token"].split(".")[1] + "=="))["exp"])
    return 0


def _without_refresh_token(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {key: "" if _REFRESH.fullmatch(key) else _without_refresh_token(v) for key, v in entry.items()}


def _write_private(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        # A login that is mounted into a container can be written, but not replaced.
        draft.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:  # noqa: PTH123
            file.write(data)
            file.truncate()
