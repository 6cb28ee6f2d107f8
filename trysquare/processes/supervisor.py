"""A small process that runs commands, one at a time, and leaves none of their descendants alive.

It is a process of its own so that it still cleans up after the harness is killed, and so that the
orphans it adopts all belong to one command. It runs as a script and imports little, to start fast.
"""

import contextlib
import functools
import marshal
import os
import select
import signal
import subprocess
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LAST_MOMENT = 0.2
"""How long an interrupted command is left alone, in case it is just ending by itself."""
GRACE = 2.0
TICK = 0.25
LONGEST_CLEANUP = 60
HOLD = "hold"
"""A process that reads a pipe of this name in the log folder is told before the command is ended.
The command is then left alone until that process closes the pipe, or for LONGEST_HOLD seconds."""
LONGEST_HOLD = 30
PR_SET_CHILD_SUBREAPER = 36
HANDLED = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
HARNESS = os.getppid()
PYTHON = [os.path.realpath(sys.executable), "-I", "-S"]
PACKAGE = __file__.rsplit("/", 2)[0] + "/"


class Child:
    """A running command, whose output is copied to files up to a limit."""

    def __init__(self, request: "dict[str, Any]", wakeup: int) -> None:
        self.wakeup = wakeup
        self.room: int = request["limit"]
        self.code: int | None = None
        self.files: dict[int, int] = {}
        self.fault = ""
        self.seconds = 0.0
        ends = []
        for name in ("stdout", "stderr"):
            reader, writer = os.pipe()
            self.files[reader] = os.open(f"{request['logs']}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            ends.append(writer)
        try:
            os.chdir(request["cwd"])
            self.pid = spawn(request["argv"], request["env"], request["stdin"], ends)
        except OSError:
            self.close()
            raise
        finally:
            for writer in ends:
                os.close(writer)

    def watch(self, seconds: float, lifeline: int | None = None) -> str:
        """Wait for the command to end, or for a reason to end it. Time spent frozen does not count."""
        deadline, last = self.seconds + seconds, time.monotonic()
        while True:
            watched = [*self.files, self.wakeup] + ([lifeline] if lifeline else [])
            ready = select.select(watched, [], [], min(TICK, deadline - self.seconds))[0]
            passed, last = (now := time.monotonic()) - last, now
            # We were stopped too if we woke far too late. If we were not, the harness and the command tell.
            if ready or not all(process_status(pid)[0] == b"T" for pid in (self.pid, HARNESS)):
                self.seconds += min(passed, 2 * TICK)
            if self.wakeup in ready:
                os.read(self.wakeup, 4096)
            for reader in self.files.keys() & ready:
                self.copy(reader)
            self.reap()
            if self.code is not None:
                return "exited"
            if lifeline and (lifeline in ready or self.fault):
                return "interrupted"
            if lifeline and self.room < 0:
                return "limit"
            if self.seconds >= deadline:
                return "timeout"

    def copy(self, reader: int) -> None:
        data = os.read(reader, 1 << 20)
        if not data:
            os.close(reader)
            os.close(self.files.pop(reader))
            return
        kept = data[: max(0, self.room)]
        self.room -= len(data)
        try:
            while kept:
                kept = kept[os.write(self.files[reader], kept) :]
        except OSError as error:
            self.fault = str(error.errno)

    def reap(self) -> bool:
        """Collect the children that have ended, and return whether any is left. Orphans count as ours."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def wait_for_hold(self, logs: str) -> None:
        deadline = self.seconds + LONGEST_HOLD
        with contextlib.suppress(OSError):  # There is no such pipe, or nothing reads it any more.
            while self.code is None and self.seconds < deadline:
                with open(os.open(f"{logs}/{HOLD}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:  # noqa: PTH123
                    pipe.write(b".")
                self.watch(0.01)

    def end(self, request: "dict[str, Any]") -> None:
        if self.code is None:
            send(-self.pid, signal.SIGTERM)
            self.watch(GRACE)
        send(-self.pid, signal.SIGKILL)
        # Before the orphans are killed: podman's own monitor is one, and helps to remove its container.
        if request["cleanup"]:
            clean_up(request["cleanup"], request["env"])
        while self.reap():
            for pid in children():
                send(pid, signal.SIGKILL)
            time.sleep(0.001)
        while self.room >= 0 and (ready := select.select(list(self.files), [], [], 0)[0]):
            self.copy(ready[0])
        self.close()

    def close(self) -> None:
        for reader, file in self.files.items():
            os.close(reader)
            os.close(file)


def spawn(argv: list[str], env: dict[str, str], stdin: str, outputs: list[int]) -> int:
    # Not posix_spawn: portable builds of Python lack its `setsid`.
    with open(stdin, "rb") as source:  # noqa: PTH123
        if argv[:3] == PYTHON and "".join(argv[3:4]).startswith(PACKAGE):
            return fork_script(argv[3], argv[4:], env, [source.fileno(), *outputs])
        process = subprocess.Popen(
            argv, env=env, stdin=source, stdout=outputs[0], stderr=outputs[1], start_new_session=True
        )
    process.returncode = 0  # We collect it ourselves, with the orphans.
    return process.pid


def fork_script(path: str, arguments: list[str], env: dict[str, str], streams: list[int]) -> int:
    """Call `main` of a script of this package in a fork, which is far quicker than a new interpreter."""
    main = loaded(path)["main"]
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in HANDLED:
            signal.signal(number, signal.SIG_DFL)
        for target, descriptor in enumerate(streams):
            os.dup2(descriptor, target)
        os.environ.clear()
        os.environ.update(env)
        os._exit(main(*arguments))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(70)


@functools.cache
def loaded(path: str) -> "dict[str, Any]":
    names = {"__name__": "script"}
    with open(path, "rb") as file:  # noqa: PTH123
        exec(file.read(), names)
    return names


def clean_up(argv: list[str], env: dict[str, str]) -> None:
    quiet = os.open(os.devnull, os.O_WRONLY)
    pid, deadline = spawn(argv, env, os.devnull, [quiet, quiet]), time.monotonic() + LONGEST_CLEANUP
    os.close(quiet)
    while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < deadline:
        time.sleep(0.005)


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def process_status(pid: int) -> tuple[bytes, int]:
    """Return a process's state letter and its parent. Only Linux tells."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            state, parent = file.read().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return b"", 0
    return state, int(parent)


def children() -> list[int]:
    names = os.listdir("/proc") if sys.platform == "linux" else []  # noqa: PTH208
    return [pid for pid in map(int, filter(str.isdigit, names)) if process_status(pid)[1] == os.getpid()]


def run_command(request: "dict[str, Any]", wakeup: int, lifeline: int) -> str:
    """Run one command, and return its `Outcome` as the line `how code seconds`."""
    try:
        child = Child(request, wakeup)
    except OSError as error:
        return f"unstarted {error.errno} 0"
    how = child.watch(request["timeout"], lifeline)
    if how == "interrupted" and child.watch(LAST_MOMENT) == "exited" and child.code == 0:
        how = "exited"
    seconds = child.seconds
    child.wait_for_hold(request["logs"])
    child.end(request)
    if how == "exited" and child.code == request["unstarted"]:
        with open(f"{request['logs']}/stderr", "rb") as errors:  # noqa: PTH123
            if errors.read(100).startswith(request["unstarted_prefix"].encode()):
                return "unstarted 0 0"
    if child.fault:
        return f"unrecorded {child.fault} {seconds}"
    return f"{'limit' if child.room < 0 else how} {child.code} {seconds}"


def fork_supervisors(kept: list[int], pipes: list[int]) -> None:
    """Fork a supervisor for each pair of pipes, and wait for them. The first of `kept` is the lifeline."""
    import ctypes

    for descriptor in kept:
        os.set_inheritable(descriptor, False)
    while pipes:
        output, requests = pipes.pop(), pipes.pop()
        if is_supervisor := not os.fork():
            os.dup2(requests, 0)
            os.dup2(output, 1)
        for descriptor in (requests, output, *(pipes if is_supervisor else ())):
            os.close(descriptor)
        if is_supervisor:
            if sys.platform == "linux":
                ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            serve(kept[0])
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def serve(lifeline: int) -> None:
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    # A signal sent to every process at once must leave us to clean up; the lifeline says when.
    for number in HANDLED:
        signal.signal(number, lambda *_: None)
    try:
        while True:
            request = marshal.load(sys.stdin.buffer)
            outcome = run_command(request, wakeup, lifeline).encode() + b"\n"
            try:
                # On disk too: if the harness has just died, its next launch reads how this ended.
                with open(f"{request['logs']}/outcome", "wb") as file:  # noqa: PTH123
                    file.write(outcome)
            except OSError:
                pass
            os.write(1, outcome)
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    fork_supervisors(*([*map(int, numbers.split(","))] for numbers in sys.argv[1:]))
