"""Reaches a host as the user's own programs would: directly, or through the proxy of their variables."""

import asyncio
import base64
import ipaddress
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from trysquare.network.door import PROXY_VARIABLES
from trysquare.spec.network import is_local, split

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
VARIABLES = (*PROXY_VARIABLES, "NO_PROXY", "no_proxy", "NODE_EXTRA_CA_CERTS")
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Upstream:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables

    async def tunnel(self, host: str, port: int) -> Streams:
        """Return a connection to the host, or raise OSError."""
        proxy = self._proxy("https", host, port)
        if not proxy or proxy.scheme.startswith("socks"):
            return await self._connect(proxy, host, port)
        reader, writer = await self._connect(proxy, host, port)
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode() + _login(proxy) + b"\r\n")
        status = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0].partition(b" ")[2]
        if not status.startswith(b"2"):
            writer.close()
            raise ConnectionError(f"your own proxy answered {status.decode(errors='replace')}")
        return reader, writer

    async def plain(self, host: str, port: int) -> tuple[Streams, bytes | None]:
        """Return a connection for a plain HTTP request. For one to a proxy, also its login header."""
        proxy = self._proxy("http", host, port)
        login = _login(proxy) if proxy and proxy.scheme.startswith("http") else None
        return await self._connect(proxy, host, port), login

    async def _connect(self, proxy: SplitResult | None, host: str, port: int) -> Streams:
        if not proxy:
            return await asyncio.open_connection(host, port)
        if proxy.scheme not in _PORTS:
            raise ConnectionError(f"your own proxy is of the kind {proxy.scheme}, which is not supported")
        context = ssl.create_default_context() if proxy.scheme == "https" else None
        if context and (extra := self._variables.get("NODE_EXTRA_CA_CERTS")):
            context.load_verify_locations(extra)
        streams = await asyncio.open_connection(
            proxy.hostname, proxy.port or _PORTS[proxy.scheme], ssl=context
        )
        if proxy.scheme.startswith("socks"):
            await _ask_socks(streams, proxy, host, port)
        return streams

    def _proxy(self, scheme: str, host: str, port: int) -> SplitResult | None:
        # Some agents send TLS through HTTP_PROXY when nothing else is set.
        address = self._get(f"{scheme}_proxy") or self._get("all_proxy") or self._get("http_proxy")
        exempt = self._get("no_proxy").lower().replace(",", " ").split()
        if not address or is_local(host) or any(_covers(entry, host.lower(), port) for entry in exempt):
            return None
        return urlsplit(address if "://" in address else f"http://{address}")

    def _get(self, name: str) -> str:
        return (self._variables.get(name) or self._variables.get(name.upper(), "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    """Return whether an entry of NO_PROXY covers the host: `*`, a range of addresses, or a domain."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    domain, only = split(entry)
    return entry == "*" or (only in (None, port) and f".{host}".endswith(f".{domain.lstrip('*.')}"))


def _account(proxy: SplitResult) -> list[bytes]:
    return [unquote(part or "").encode() for part in (proxy.username, proxy.password)]


def _login(proxy: SplitResult) -> bytes:
    token = base64.b64encode(b":".join(_account(proxy)))
    return b"Proxy-Authorization: Basic %b\r\n" % token if proxy.username else b""


async def _ask_socks(streams: Streams, proxy: SplitResult, host: str, port: int) -> None:
    """Have a SOCKS 5 proxy connect to the host, as in RFC 1928 and RFC 1929."""
    reader, writer = streams
    writer.write(b"\5\2\0\2" if proxy.username else b"\5\1\0")
    if await reader.readexactly(2) == b"\5\2":
        writer.write(b"\1" + b"".join(bytes([len(part)]) + part for part in _account(proxy)))
        await reader.readexactly(2)
    writer.write(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2))
    _, status, _, kind, length = await reader.readexactly(5)
    if status:
        raise ConnectionError(f"your own proxy answered with the SOCKS code {status}")
    await reader.readexactly({1: 3, 4: 15}.get(kind, length) + 2)
