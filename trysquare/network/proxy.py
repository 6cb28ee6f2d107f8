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
from trysquare.network.relay import BROKEN, both_ways, forward
from trysquare.network.upstream import VARIABLES, Streams, Upstream
from trysquare.network.valve import Valve
from trysquare.network.visits import Visits
from trysquare.spec.network import allows, is_local, joined

_SECONDS_TO_CONNECT = 60
_REQUEST = re.compile(
    rb"(?P<method>[A-Z]+) (?P<scheme>http://|ws://)?(?P<host>[\w.-]{1,253}|\[[\da-fA-F:.]+\])"
    rb"(:(?P<port>\d{1,5}))?(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])"
)


@contextmanager
def proxy(folder: Path, allowed: Collection[str], variables: Mapping[str, str]) -> Iterator[Door]:
    """Serve the commands that are given this door. `variables` name the user's own proxy, if any."""
    door = Door(folder, tuple(allowed), {name: variables[name] for name in VARIABLES if name in variables})
    with serving(door, door.listen(), Valve()):
        yield door


@contextmanager
def serving(door: Door, deliveries: socket.socket, valve: Valve) -> Iterator[None]:
    """Serve the door, whose socket is `deliveries`, on a thread of this process."""
    with deliveries, closing(loop := asyncio.new_event_loop()):
        server, done = _Server(door, valve), asyncio.Event()
        thread = threading.Thread(target=loop.run_until_complete, args=[server.serve(deliveries, done)])
        thread.daemon = True
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(done.set)
            thread.join()


class _Server:
    def __init__(self, door: Door, valve: Valve) -> None:
        self._services = door.services
        self._allowed = door.allowed
        self._upstream = Upstream(door.upstream)
        self._valve = valve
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
        with suppress(*BROKEN), ExitStack() as stack:
            client = await asyncio.open_connection(sock=connection)
            stack.callback(client[1].transport.abort)
            await (check := partial(self._valve.let_out, client[1]))()
            if port == PROXY_PORT:
                await self._serve_request(client, stack)
            else:
                self._visits.note(joined(self._services[port], port), allowed=True)
                server = await asyncio.open_connection(self._services[port], port)
                stack.callback(server[1].transport.abort)
                await both_ways(client, server, check)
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
        except BROKEN as error:
            return reply("502 Bad Gateway", f"Cannot connect to {host}: {error or 'no answer'}")
        stack.callback(server[1].transport.abort)
        check = stack.enter_context(self._valve.tunnel(host, client[1]))
        if not request["scheme"]:
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            return await both_ways(client, server, check)
        path = b"/" + (request["path"] or b"").removeprefix(b"/")
        direct = b" ".join([request["method"], path, request["version"]])
        server[1].write(direct + b"\r\n" if login is None else line + b"\r\n" + login)
        await check()
        return await forward(headers, client, server, check)


def _reply(writer: asyncio.StreamWriter, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    writer.write(
        f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
    )


def _listening_here() -> set[int]:
    """Return the TCP ports on which something listens in this machine's own network."""
    tables = (path.read_text() for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists())
    return {int(port, 16) for table in tables for port in re.findall(r":(\w{4}) 0+:0000 0A ", table)}
