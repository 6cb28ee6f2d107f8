"""Opens sockets inside a private network, and hands them to the proxy outside.

A socket stays in the network where it was made, whoever holds it, so nothing of ours has to run in the
sandbox. This is a script on the standard library alone, whose `main` a supervisor calls in a fork of itself:

    opener.py FOLDER PORTS bwrap ...                           runs that, and opens them in its network
    opener.py FOLDER PORTS --gate HOME SEEN_AS ENGINE run ...  does the same for a container
    opener.py                                                  opens them here, for each line of its input
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import fcntl
import os
import sys

GATE = "TRYSQUARE_GATE"
"""This variable names a pipe in a container's home. Its command must first read a line from that pipe."""
DOOR = "door"
"""The proxy waits for the sockets at this name, in the folder that it was given."""
_NS_GET_USERNS, _SO_ATTACH_FILTER = 0xB701, 26
# A packet filter, as (operation, jump if true, jump if false, operand). It lets through the TCP packets that
# turn a connection down, which have the flags RST and ACK and the sequence number 0.
_RESETS = (
    (0x30, 0, 0, 33),
    (0x15, 0, 3, 0x14),
    (0x20, 0, 0, 24),
    (0x15, 0, 1, 0),
    (6, 0, 0, 22),
    (6, 0, 0, 0),
)


def door_in(folder: int) -> str:
    """Return the door's address from a descriptor of its folder, whose own path may be too long for one."""
    return f"/proc/self/fd/{folder}/{DOOR}"


def hand_over(folder: int, ports: list[int]) -> None:
    """Send the proxy a socket that hears refused connections, and then a listener for each port."""
    sockets = [_socket.socket(_socket.AF_INET, _socket.SOCK_RAW, _socket.IPPROTO_TCP)]
    program = ctypes.create_string_buffer(
        b"".join(_native(code, 2) + bytes(jumps) + _native(operand, 4) for code, *jumps, operand in _RESETS)
    )
    located = (ctypes.c_size_t * 2)(len(_RESETS), ctypes.addressof(program))
    sockets[0].setsockopt(_socket.SOL_SOCKET, _SO_ATTACH_FILTER, bytes(located))
    family = _socket.AF_INET6 if os.access("/proc/net/tcp6", os.F_OK) else _socket.AF_INET
    for port in ports:
        sockets.append(_socket.socket(family))
        sockets[-1].bind(("", port))
        sockets[-1].listen(256)
    door = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
    door.connect(door_in(folder))
    descriptors = b"".join(_native(each.fileno(), 4) for each in sockets)
    door.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])


def _native(number: int, size: int) -> bytes:
    return number.to_bytes(size, sys.byteorder)


def enter_network(pid: int) -> None:
    """Join a process's network, with the rights that we have over it for having started its sandbox."""
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    is_ours = os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user"))  # noqa: PTH116
    for namespace in (network,) if is_ours else (owner, network):
        if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def run_bubblewrap(folder: int, ports: list[int], argv: list[str]) -> int:
    """Run bwrap and return its exit code. It holds its command back until the sockets have been sent."""
    (told, tell), (wait, release) = os.pipe(), os.pipe()
    os.set_inheritable(tell, True)
    os.set_inheritable(wait, True)
    argv[1:1] = ["--info-fd", str(tell), "--block-fd", str(wait)]
    # Python ignores these two signals, and the command would inherit that.
    bwrap = os.posix_spawn(argv[0], argv, os.environ, setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ))
    os.close(tell)
    information = b""
    while b"}" not in information and (more := os.read(told, 4096)):
        information += more
    if information:
        pid = int(information.partition(b'"child-pid":')[2].split()[0].rstrip(b","))
        try:
            enter_network(pid)
            hand_over(folder, ports)
        except OSError:
            os.kill(pid, _signal.SIGKILL)
            raise
    os.close(release)
    code = os.waitstatus_to_exitcode(os.waitpid(bwrap, 0)[1])
    return code if code >= 0 else 128 - code


def run_container(folder: int, ports: list[int], home: str, seen_as: str, argv: list[str]) -> None:
    """Become the engine's client. A child lets the container's command start once the sockets are sent."""
    name = f".gate-{os.urandom(8).hex()}"
    os.mkfifo(pipe := f"{home}/{name}", 0o600)
    if os.fork():
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(number, _signal.SIG_DFL)
        os.execvp(argv[0], [*argv[:2], f"--env={GATE}={seen_as}/{name}", *argv[2:]])
    gate = os.open(pipe, os.O_WRONLY)  # This waits for the container.
    try:
        enter_network(_waiting_at(gate, f"{seen_as}/{name}"))
        hand_over(folder, ports)
    finally:
        os.unlink(pipe)  # noqa: PTH108
    os.write(gate, b"\n")


def _waiting_at(gate: int, path: str) -> int:
    """Return a process of the container that waits at this gate. Asking its engine would take far longer."""
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), reverse=True):  # noqa: PTH208
        try:
            with open(f"/proc/{pid}/environ", "rb") as variables:  # noqa: PTH123
                is_named = f"{GATE}={path}".encode() in variables.read()
            if is_named and os.path.samestat(os.stat(f"/proc/{pid}/root{path}"), os.fstat(gate)):  # noqa: PTH116
                return pid
        except OSError:
            continue
    raise OSError("its container is not among the processes that this user can see")


def hold_network() -> int:
    """Answer each `Door.request` with a line. End rather than show a door a socket of an earlier one."""
    unused = _count_sockets()
    for request in sys.stdin:
        if _count_sockets() > unused or main(*(os.fsdecode(bytes.fromhex(word)) for word in request.split())):
            return 125
        os.write(1, b"\n")
    return 0


def _count_sockets() -> int:
    with open("/proc/net/sockstat", "rb") as counts:  # noqa: PTH123
        return int(counts.readline().split()[-1])


def main(folder: str, ports: str, *command: str) -> int:
    is_bubblewrap = command and command[0] != "--gate"
    try:
        where, wanted = os.open(folder, os.O_RDONLY), [int(port) for port in ports.split(",")]
        if is_bubblewrap:
            return run_bubblewrap(where, wanted, list(command))
        if command:
            run_container(where, wanted, command[1], command[2], list(command[3:]))
        else:
            hand_over(where, wanted)
            os.close(where)
    except OSError as error:
        # With the sandbox's own exit code and first word, the command counts as not started.
        word, code = ("bwrap: ", 1) if is_bubblewrap else ("", 125)
        os.write(2, f"{word}the private network cannot be given its proxy: {error}\n".encode())
        return code
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]) if sys.argv[1:] else hold_network())
