"""Reads the key `network`, and says which hosts its entries stand for."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from trysquare.spec.model import Network
from trysquare.spec.reader import Reader

_ENTRY = re.compile(r"((\*\.)?\w[\w-]*(\.[\w-]+)*|\[[\da-f:.]+\])(:[1-9]\d{0,4})?", re.ASCII)
_EXAMPLE = '["packages.example.org", "*.example.com", "localhost:5432"]'
MOST_ENTRIES = 200


def load_network(given: str | tuple[str, ...], reader: Reader, where: str) -> Network:
    """Return the entries tidied and sorted, so that two ways of writing the same list are the same input."""
    if isinstance(given, str):
        if given.strip().lower() != "host":
            raise reader.refuse(where, f'is {given!r}. Give a list such as {_EXAMPLE}, or "host".')
        return "host"
    if len(given) > MOST_ENTRIES:
        raise reader.refuse(where, f"has {len(given)} entries, and the limit is {MOST_ENTRIES}. Use *.NAME.")
    entries = {entry.strip().lower().removesuffix(".") for entry in given}
    for entry in entries:
        if entry in ("host", "*"):
            raise reader.refuse(where, f'lists {entry!r}. For the whole network, write network = "host".')
        if not _ENTRY.fullmatch(entry) or (split(entry)[1] or 0) > 65535:
            advice = f"Write {entry_of(entry)!r}" if entry_of(entry) else f"Write it as in {_EXAMPLE}"
            raise reader.refuse(where, f"lists {entry!r}, which is not a host or a host:port. {advice}.")
        if is_local(split(entry)[0]) and not split(entry)[1]:
            raise reader.refuse(
                where, f'lists {entry!r} with no port. Name the service, as in "{entry}:5432".'
            )
    return tuple(sorted(entries))


def split(entry: str) -> tuple[str, int | None]:
    """Return an entry's host, and its port if it has one."""
    host, port = re.fullmatch(r"(.*?)(?::(\d+))?", entry, re.DOTALL).groups()  # type: ignore[union-attr]
    return host.strip("[]"), int(port) if port else None


def joined(host: str, port: int) -> str:
    """Return the entry that allows this port of this host. The web's usual ports need no mention."""
    name = f"[{host}]" if ":" in host else host
    return name if port in (80, 443) and not is_local(host) else f"{name}:{port}"


def entry_of(url: str) -> str | None:
    """Return the entry that allows a URL, or None if the text is no URL."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https", "ws", "wss") and parts.hostname:
            return joined(parts.hostname, parts.port or (443 if parts.scheme in ("https", "wss") else 80))
    return None


def is_local(host: str) -> bool:
    """Return whether a program that connects to this name stays on its own machine."""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def local_services(entries: Iterable[str]) -> dict[int, str]:
    """Return the ports of this machine that the entries name, each with its address."""
    return {port: host for host, port in map(split, entries) if port and is_local(host)}


def allows(entries: Iterable[str], host: str, port: int) -> bool:
    """Return whether an entry covers this port of this host. In an adapter's, `{region}` is a cloud's."""
    for pattern, only in map(split, entries):
        regex = re.escape(pattern).replace(r"\*", r"[\w.-]+").replace(r"\{region\}", r"[a-z]+-[a-z-]+\d+")
        if only in (None, port) and re.fullmatch(regex, host.lower().removesuffix(".")):
            return True
    return False
