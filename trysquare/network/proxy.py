"""The proxy of one attempt or scoring. It tunnels to the allowed hosts, and never looks into TLS."""

import asyncio
import re
import socket
import threading
from collections.abc import Awaitable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from trysquare.network.door import PROXY_PORT, Door
from trysquare.network.upstream import Streams, Upstream
from trysquare.network.visits import Visits
from trysquare.spec.network import allows, is_local, joined, local_services

_BLOCK = 1 << 16
_SECONDS_TO_CONNECT = 60
_REQUEST = re.compile(
    rb"(?P<method>[A-Z]+) (?P<scheme>http://|ws://)?(?P<host>[\w.-]{1,253}|\[[\da-fA-F:.]+\])"
    rb"(:(?P<port>\d{1,5}))?(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])"
)
_FOR_THIS_HOP = (b"proxy-connection", b"proxy-authorization", b"keep-alive", b"connection")
_BROKEN = (OSError, EOFError, ValueError, OverflowError, asyncio.LimitOverrunError)


@contextmanager
def proxy(folder: Path, allowed: Collection[str], variables: Mapping[str, str]) -> Iterator[Door]:
    """Serve the commands that are given this door. `variables` name the user's own proxy, if any."""
    door = Door(folder, local_services(allowed))
    with door.listen() as deliveries, closing(loop := asyncio.new_event_loop()):
        server, done = _Server(door, allowed, Upstream(variables)), asyncio.Event()
        thread = threading.Thread(target=loop.run_until_complete, args=[server.serve(deliveries, done)])
        thread.daemon = True
        thread.start()
        try:
            yield door
        finally:
            loop.call_soon_threadsafe(done.set)
            thread.join()


class _Server:
    def __init__(self, door: Door, allowed: Collection[str], upstream: Upstream) -> None:
        self._services = door.services
        self._allowed = allowed
        self._upstream = upstream
        self._visits = Visits(door.folder)
        self._sockets = ExitStack()
        self._tasks: set[asyncio.Future[None]] = set()

    async def serve(self, deliveries: socket.socket, done: asyncio.Event) -> None:
        asyncio.get_running_loop().add_reader(deliveries, self._take_sockets, deliveries)
        with self._sockets:
            await done.wait()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.sleep(0)  # Connections close on the loop's next turn.

    def _start(self, work: Awaitable[None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    def _take_sockets(self, deliveries: socket.socket) -> None:
        descriptors = socket.recv_fds(deliveries, 1, 2 + len(self._services))[1]
        resets, *listeners = (self._sockets.enter_context(socket.socket(fileno=fd)) for fd in descriptors)
        for each in (resets, *listeners):
            each.setblocking(False)
        asyncio.get_running_loop().add_reader(resets, self._note_resets, resets)
        self._sockets.callback(self._note_resets, resets)
        self._sockets.callback(asyncio.get_running_loop().remove_reader, resets)
        for listener in listeners:
            self._start(self._accept(listener))

    def _note_resets(self, resets: socket.socket) -> None:
        """Note the ports that a command found closed on its own loopback, but this machine has open."""
        ports = set()
        with suppress(BlockingIOError):
            for _ in range(1000):
                ports.add(int.from_bytes(resets.recv(22)[20:]))
        for port in sorted(ports and ports & _listening_here()):
            self._visits.note(f"localhost:{port}", allowed=False)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                self._start(self._answer(client, listener.getsockname()[1]))
            except OSError:
                await asyncio.sleep(0.1)  # We are out of descriptors until a connection ends.

    async def _answer(self, connection: socket.socket, port: int) -> None:
        with suppress(*_BROKEN), ExitStack() as stack:
            client = await asyncio.open_connection(sock=connection)
            stack.callback(client[1].transport.abort)
            if port == PROXY_PORT:
                await self._serve_request(client, stack)
            else:
                self._visits.note(joined(self._services[port], port), allowed=True)
                server = await asyncio.open_connection(self._services[port], port)
                stack.callback(server[1].transport.abort)
                await _both_ways(client, server)
            client[1].close()
            await client[1].wait_closed()

    async def _serve_request(self, client: Streams, stack: ExitStack) -> None:
        line, *headers = (await client[0].readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
        request, reply = _REQUEST.fullmatch(line), partial(_reply, client[1])
        if not request or (request["method"] == b"CONNECT") == bool(request["scheme"]):
            return reply("400 Bad Request", "This is a proxy. Use CONNECT, or a whole http:// address.")
        host, port = request["host"].decode().strip("[]"), int(request["port"] or 80)
        allowed = port in self._services if is_local(host.lower()) else allows(self._allowed, host, port)
        self._visits.note(joined(host, port), allowed=allowed)
        if not allowed:
            return reply("403 Forbidden", f"This sandbox has no access to {joined(host, port)}.")
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                if request["scheme"]:
                    server, login = await self._upstream.plain(host, port)
                else:
                    server = await self._upstream.tunnel(host, port)
        except _BROKEN as error:
            return reply("502 Bad Gateway", f"Cannot connect to {host}: {error or 'no answer'}")
        stack.callback(server[1].transport.abort)
        if not request["scheme"]:
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            return await _both_ways(client, server)
        path = b"/" + (request["path"] or b"").removeprefix(b"/")
        direct = b" ".join([request["method"], path, request["version"]])
        server[1].write(direct + b"\r\n" if login is None else line + b"\r\n" + login)
        return await _forward(headers, client, server)


def _reply(writer: asyncio.StreamWriter, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    writer.write(
        f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
    )


async def _forward(headers: list[bytes], client: Streams, server: Streams) -> None:
    """Pass on one plain request and its answer. A second on the same connection could name another host."""
    fields = {name.strip().lower(): value for name, _, value in (line.partition(b":") for line in headers)}
    upgrades = b"upgrade" in fields
    kept = [line for line in headers if line.partition(b":")[0].lower() not in _FOR_THIS_HOP]
    server[1].write(
        b"\r\n".join([*kept, b"Connection: Upgrade" if upgrades else b"Connection: close", b"\r\n"])
    )
    sending = asyncio.ensure_future(_send_body(fields, client[0], server[1]))
    try:
        client[1].write(status := await server[0].readline())
        if upgrades and status.split()[1:2] == [b"101"]:
            await sending
            await _both_ways(client, server)
        else:
            await _copy(server[0], client[1])
    finally:
        sending.cancel()


async def _send_body(
    fields: dict[bytes, bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(*_BROKEN):
        if b"chunked" not in fields.get(b"transfer-encoding", b"").lower():
            await _copy(reader, writer, int(fields.get(b"content-length", 0)))
            return
        while size := int((line := await reader.readline()).partition(b";")[0], 16):
            writer.write(line)
            await _copy(reader, writer, size + 2)
        while line.strip():
            writer.write(line)
            line = await reader.readline()
        writer.write(line)


async def _copy(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, size: float = float("inf")
) -> None:
    """Copy up to `size` bytes, and read no faster than they can be written."""
    while size > 0 and (block := await reader.read(int(min(size, _BLOCK)))):
        size -= len(block)
        writer.write(block)
        await writer.drain()


async def _both_ways(client: Streams, server: Streams) -> None:
    """Copy until the server has finished. A client that has finished sending may still wait for an answer."""

    async def send() -> None:
        with suppress(*_BROKEN):
            await _copy(client[0], server[1])
            if server[1].can_write_eof():
                server[1].write_eof()

    sending = asyncio.ensure_future(send())
    try:
        await _copy(server[0], client[1])
    finally:
        sending.cancel()


def _listening_here() -> set[int]:
    """Return the TCP ports on which something listens in this machine's own network."""
    tables = (path.read_text() for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists())
    return {int(port, 16) for table in tables for port in re.findall(r":(\w{4}) 0+:0000 0A ", table)}
