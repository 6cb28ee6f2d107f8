"""Copies bytes between a client and a server, in bounded memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from trysquare.network.upstream import Streams

BROKEN = (OSError, EOFError, ValueError, OverflowError, asyncio.LimitOverrunError)
_BLOCK = 1 << 16
_FOR_THIS_HOP = (b"proxy-connection", b"proxy-authorization", b"keep-alive", b"connection")
Check = Callable[[], Awaitable[None]]
"""It is awaited before a client's bytes go on, and raises OSError if they may not."""


async def forward(headers: list[bytes], client: Streams, server: Streams, check: Check) -> None:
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
            await both_ways(client, server, check)
        else:
            await _copy(server[0], client[1])
    finally:
        sending.cancel()


async def _send_body(
    fields: dict[bytes, bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(*BROKEN):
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


async def both_ways(client: Streams, server: Streams, check: Check) -> None:
    """Copy until the server has finished. A client that has finished sending may still wait for an answer."""

    async def send() -> None:
        with suppress(*BROKEN):
            while block := await client[0].read(_BLOCK):
                await check()
                server[1].write(block)
                await server[1].drain()
            if server[1].can_write_eof():
                server[1].write_eof()

    sending = asyncio.ensure_future(send())
    try:
        await _copy(server[0], client[1])
    finally:
        sending.cancel()
