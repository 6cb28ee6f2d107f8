"""Running a command to its end, bounded in time and output, with no process left behind."""

import errno
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple, Self, cast

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_MOST_AT_ONCE = 16
How = Literal["exited", "timeout", "limit", "interrupted", "unstarted", "unrecorded"]


class Command(NamedTuple):
    argv: Sequence[str]
    cwd: Path
    env: dict[str, str]
    cleanup: Sequence[str] = ()
    """Run when the command has ended, to remove what is not its descendant: a container."""
    unstarted: int | None = None
    """The exit code by which a sandbox says that it could not start the command."""
    unstarted_prefix: str = ""
    """What the sandbox's message begins with, where a command could give that exit code too."""


class Outcome(NamedTuple):
    """How a command ended."""

    how: How
    code: int = 0
    """The exit code, negative for a signal; an errno when `unstarted` or `unrecorded`."""
    seconds: float = 0

    @classmethod
    def parse(cls, line: bytes) -> "Outcome":
        if len(words := line.decode().split()) != 3:
            return cls("interrupted")
        return cls(cast(How, words[0]), int(words[1]), float(words[2]))

    @classmethod
    def left_in(cls, logs: Path) -> "Outcome":
        """Read how a command ended from its log folder, which works after the launch has died."""
        path = logs / "outcome"
        return cls.parse(path.read_bytes() if path.exists() else b"")

    @property
    def ok(self) -> bool:
        return self.how == "exited" and self.code == 0

    @property
    def signal(self) -> int | None:
        """The signal that ended the command. A shell or a sandbox passes it on as 128 plus its number."""
        number = -self.code if self.code < 0 else self.code - 128
        return number if self.how == "exited" and 0 < number < 32 else None

    def __str__(self) -> str:
        if self.how == "exited":
            return f"exited {self.code}" if self.code >= 0 else f"was killed by signal {-self.code}"
        return {
            "timeout": f"timed out after {self.seconds:.3g} s",
            "limit": "printed more than the stream limit",
            "interrupted": "was interrupted",
        }.get(self.how) or f"could not run ({os.strerror(self.code) if self.code else 'in its sandbox'})"


class _Supervisor(NamedTuple):
    requests: IO[bytes]
    answers: IO[bytes]

    def dismiss(self) -> None:
        self.answers.close()
        with suppress(BrokenPipeError):
            self.requests.close()


class Processes:
    """Runs commands from any thread. Each has a supervisor to itself, and idle supervisors are used again."""

    def __init__(self) -> None:
        # Supervisors watch this pipe. It closes when we stop, and also when we are killed.
        self._lifeline, writer = os.pipe()
        self._writer = os.fdopen(writer, "wb")
        self._idle: list[_Supervisor] = []
        self._parents: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()
        self._held: list[int] = []
        self._at_once = 1

    def hold(self, lock: int, at_once: int) -> None:
        """Have later commands hold a lock until they are gone. About `at_once` will run side by side."""
        self._dismiss_idle()
        self._held, self._at_once = [lock], min(at_once, _MOST_AT_ONCE)

    def run(
        self, command: Command, logs: Path, timeout: float, limit: float, stdin: Path | None = None
    ) -> Outcome:
        """Run the command, and leave its `stdout` and `stderr` in `logs`, together at most `limit` MB."""
        logs.mkdir(parents=True, exist_ok=True)
        request = command._asdict() | {
            "cwd": str(command.cwd),
            "stdin": str(stdin or os.devnull),
            "logs": str(logs),
            "timeout": timeout,
            "limit": int(limit * 1_000_000),
        }
        if not (supervisor := self._supervisor()):
            return Outcome("interrupted")
        line = b""
        try:
            supervisor.requests.write(marshal.dumps(request))
            supervisor.requests.flush()
            line = supervisor.answers.readline()
        finally:
            with self._lock:
                if line and not self.stopped():
                    self._idle.append(supervisor)
                else:
                    supervisor.dismiss()
        if not line:
            raise OSError(errno.ECHILD, f"the process that watched {command.argv[0]} was killed")
        outcome = Outcome.parse(line)
        if outcome.how == "unrecorded" or (outcome.how, outcome.code) == ("unstarted", errno.ENOSPC):
            raise OSError(outcome.code, os.strerror(outcome.code), str(logs))
        return outcome

    def _supervisor(self) -> _Supervisor | None:
        with self._lock:
            if self.stopped():
                return None
            self._idle = self._idle or self._start_supervisors()
            return self._idle.pop()

    def _start_supervisors(self) -> list[_Supervisor]:
        """Start several as forks of one interpreter, whose start costs as much as a short run."""
        started, theirs = [], []
        for _ in range(self._at_once):
            (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
            started.append(_Supervisor(os.fdopen(requests, "wb"), os.fdopen(answers, "rb")))
            theirs += [their_input, their_output]
        kept, quiet = [self._lifeline, *self._held], subprocess.DEVNULL
        argv = [sys.executable, "-I", "-S", _SUPERVISOR, *(",".join(map(str, fds)) for fds in (kept, theirs))]
        try:
            parent = subprocess.Popen(
                argv, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=kept + theirs, start_new_session=True
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self._parents.append(parent)
        return started

    def _dismiss_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().dismiss()

    def stopped(self) -> bool:
        return self._writer.closed

    def stop(self) -> None:
        """Interrupt every command in flight, and start no other. This is safe in a signal handler."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._dismiss_idle()
        for parent in self._parents:
            parent.wait()
        os.close(self._lifeline)


def tail(path: Path, size: int = 2000) -> str:
    """Return the last `size` bytes of a log as text, or nothing if there is no log."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="replace").strip()


def output_tail(logs: Path, size: int = 2000) -> str:
    """Return the ends of both outputs of a command."""
    return "\n".join(filter(None, (tail(logs / "stdout", size), tail(logs / "stderr", size))))
