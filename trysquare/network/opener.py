"""Opens sockets inside a private network, and hands them to the proxy outside.

A socket stays in the network where it was made, whoever holds it, so nothing of ours has to run in the
sandbox. This is a script that imports little, since every run pays for its start:

    opener.py FOLDER PORTS bwrap ...    runs that command, and opens them in the network that it makes
    opener.py FOLDER PORTS              opens them where it is, prints a line, and keeps that network alive
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import fcntl
import os
import sys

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
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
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


if __name__ == "__main__":
    try:
        where, wanted = os.open(sys.argv[1], os.O_RDONLY), [int(port) for port in sys.argv[2].split(",")]
        if sys.argv[3:]:
            os._exit(run_bubblewrap(where, wanted, sys.argv[3:]))
        hand_over(where, wanted)
    except OSError as error:
        # With bwrap's own first word, the command counts as not started, and not as failed.
        sys.exit(f"{'bwrap: ' if sys.argv[3:] else ''}the private network cannot be given its proxy: {error}")
    print(flush=True)
    _signal.pause()
