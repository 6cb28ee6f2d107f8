"""Serves a model that follows a script, on loopback. It forwards nothing."""

import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from trysquare.archive.records import Usage, total
from trysquare.rehearsal.protocols import PROTOCOLS
from trysquare.rehearsal.script import BILL, Json, Received, Reply, Script


class ScriptedModel(ThreadingHTTPServer):
    """Answers each request as its script says, for the length of a `with` block."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.received: list[Received] = []
        self.bills: list[Usage] = []
        self.closing = threading.Event()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}"

    @property
    def billed(self) -> Usage:
        """Return the usage of the replies that were sent whole."""
        return total(self.bills) or Usage()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: ScriptedModel

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since the requests are kept in `received`."""

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        protocol = next((protocol for ending, protocol in PROTOCOLS.items() if path.endswith(ending)), None)
        if protocol is None:
            return self._refuse(404, f"the scripted model does not serve {path}")
        try:
            received = protocol.read(json.loads(data))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            return self._refuse(400, f"the scripted model cannot read this request: {error!r}")
        key = self.headers.get("X-Api-Key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        received = msgspec.structs.replace(received, key=key)
        self.server.received.append(received)
        reply = self.server.script(received)
        if reply.status != 200:
            return self._refuse(reply.status, f"scripted {reply.status}", reply)
        streams = received.body.get("stream")
        if reply.fault == "hang" or (reply.fault == "cut" and not streams):
            self.server.closing.wait(None if reply.fault == "hang" else 0)
            self.close_connection = True
            return None
        if not streams:
            return self._refuse(400, "the scripted model only streams", reply)
        model = reply.model or received.model
        events = list(protocol.stream(reply, model, uuid.uuid4().hex))
        if reply.error:
            events[1:] = [protocol.failure(reply.error)]
        elif reply.fault != "cut":
            self.server.bills.append(BILL)
        headers = {"OpenAI-Model": model} | reply.headers
        return self._send(200, [*map(_encode, events)], headers, cut=reply.fault == "cut")

    def _refuse(self, status: int, message: str, reply: Reply = Reply()) -> None:  # noqa: B008 - frozen
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "scripted_error")
        error = reply.error or {"type": kind, "code": str(status), "message": message}
        body = {"type": "error", "error": error}
        self._send(status, [json.dumps(body).encode()], reply.headers or {"Retry-After": "0"})

    def _send(self, status: int, parts: list[bytes], headers: dict[str, str], *, cut: bool = False) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if status == 200 else "application/json")
        self.send_header("Content-Length", str(sum(map(len, parts))))
        self.send_header("Connection", "close")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"".join(parts[:1] if cut else parts))


def _encode(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
