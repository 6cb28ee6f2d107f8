"""Running a command to its end: bounded in time and output, and outlived by nothing."""

import errno
import marshal
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))


class Command(Struct, frozen=True):
    argv: Sequence[str]
    cwd: Path
    env: dict[str, str]
    cleanup: Sequence[str] = ()
    """Run when the command has ended, for what is not its descendant: a container."""
    unstarted: int | None = None
    """The exit code by which a container's engine says that it could not start the command."""


class Outcome(Struct, frozen=True, array_like=True):
    how: Literal["exited", "timeout", "limit", "interrupted", "unstarted", "unrecorded"]
    code: int = 0
    """The exit code, negative for a signal; an errno when `unstarted` or `unrecorded`."""
    seconds: float = 0

    @classmethod
    def parse(cls, line: bytes) -> "Outcome":
        words = line.decode().split()
        return msgspec.convert(words, cls, strict=False) if len(words) == 3 else cls("interrupted")

    @classmethod
    def left_in(cls, logs: Path) -> "Outcome":
        """How a command of a launch that died ended."""
        path = logs / "outcome"
        return cls.parse(path.read_bytes() if path.exists() else b"")

    @property
    def ok(self) -> bool:
        return self.how == "exited" and self.code == 0

    def __str__(self) -> str:
        if self.how == "exited":
            return f"exited {self.code}" if self.code >= 0 else f"was killed by signal {-self.code}"
        return {
            "timeout": f"timed out after {self.seconds:.3g} s",
            "limit": "printed more than the stream limit",
            "interrupted": "was interrupted",
        }.get(self.how) or f"could not run ({os.strerror(self.code) if self.code else 'in its container'})"


class Processes:
    """Thread-safe. Each command in flight has a supervisor to itself; idle supervisors are used again."""

    def __init__(self, held: Sequence[int] = ()) -> None:
        """`held` are descriptors, such as locks, to keep open until the last command has ended."""
        # Supervisors watch this pipe. It closes when we stop, and also when we are killed.
        self._lifeline, writer = os.pipe()
        self._writer = os.fdopen(writer, "wb")
        self._held = held
        self._idle: list[subprocess.Popen[bytes]] = []

    def run(
        self, command: Command, logs: Path, timeout: float, *, stdin: Path | None = None, limit: float = 64
    ) -> Outcome:
        """Leaves `stdout` and `stderr` in `logs`, together at most `limit` MB."""
        if self._writer.closed:
            return Outcome("interrupted")
        logs.mkdir(parents=True, exist_ok=True)
        order = {
            "argv": list(command.argv),
            "cwd": str(command.cwd),
            "env": command.env,
            "cleanup": list(command.cleanup),
            "unstarted": command.unstarted,
            "stdin": str(stdin or os.devnull),
            "logs": str(logs),
            "timeout": timeout,
            "limit": int(limit * 1_000_000),
        }
        supervisor = self._supervisor()
        assert supervisor.stdin and supervisor.stdout
        supervisor.stdin.write(marshal.dumps(order))
        supervisor.stdin.flush()
        if not (line := supervisor.stdout.readline()):
            supervisor.communicate()
            raise OSError(errno.ECHILD, f"the process that watched {command.argv[0]} was killed")
        self._idle.append(supervisor)
        outcome = Outcome.parse(line)
        if outcome.how == "unrecorded" or (outcome.how, outcome.code) == ("unstarted", errno.ENOSPC):
            raise OSError(outcome.code, os.strerror(outcome.code), str(logs))
        return outcome

    def _supervisor(self) -> "subprocess.Popen[bytes]":
        with suppress(IndexError):
            return self._idle.pop()
        kept = [self._lifeline, *self._held]
        return subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, *map(str, kept)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=kept,
            start_new_session=True,
        )

    def stop(self) -> None:
        """Interrupt every command in flight, and start no other. Safe in a signal handler."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        while self._idle:
            self._idle.pop().communicate()
        os.close(self._lifeline)


def tail(path: Path, size: int = 2000) -> str:
    """The end of a log, for a message."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="replace").strip()


def output_tail(logs: Path, size: int = 2000) -> str:
    return "\n".join(filter(None, (tail(logs / "stdout", size), tail(logs / "stderr", size))))
