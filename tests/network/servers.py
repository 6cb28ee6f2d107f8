"""Scripted servers for a test's own network. None of them connects to anything."""

import base64
import hashlib
import json
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler
from urllib.parse import parse_qsl, urlsplit

from trysquare.rehearsal.script import Reply
from trysquare.rehearsal.server import ScriptedModel

FIX = "THE-PUBLISHED-FIX"
PROXY_LOGIN = "alice:pass-of-the-proxy"
PROVIDER_HOSTS = (
    "api.anthropic.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
)


class Unbound(ThreadingHTTPServer):
    """It has no socket of its own, and serves the connections that it is handed."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler, bind_and_activate=False)
        self.socket.close()
        self.asked = []

    def handle_error(self, request, client_address):
        """Clients hang up as they please."""


class Site(Unbound):
    def __init__(self):
        super().__init__(_SiteHandler)


class _SiteHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(f"{self.headers['Host']} {self.path}")
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n")
            while line := self.rfile.readline():
                self.wfile.write(line.upper())
        elif self.path == "/big":
            self._answer(b"x" * 10**6, times=100)
        else:
            self._answer(FIX.encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self._answer(hashlib.sha256(body).hexdigest().encode())

    def _answer(self, body, times=1):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (len(body) * times))
        for _ in range(times):
            self.wfile.write(body)


class CompanyProxy(Unbound):
    """It speaks HTTP and SOCKS 5, wants PROXY_LOGIN, and hands each connection to the server of its port."""

    def __init__(self, servers):
        super().__init__(_ProxyHandler)
        self.servers = servers


class _ProxyHandler(BaseRequestHandler):
    def handle(self):
        peek = self.request.recv(65536, 2)
        host, port = self._socks() if peek[:1] == b"\5" else self._http(peek)
        self.server.asked.append(host)
        self.server.servers[port].finish_request(self.request, self.client_address)

    def _http(self, head):
        method, target, _ = head.decode().split(" ", 2)
        if b"Proxy-Authorization: Basic " + base64.b64encode(PROXY_LOGIN.encode()) not in head:
            self.request.sendall(b"HTTP/1.1 407 Log in\r\n\r\n")
            raise ConnectionError
        if method != "CONNECT":
            return urlsplit(target).hostname, urlsplit(target).port or 80
        self.request.recv(len(head))
        self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return target.rpartition(":")[0], int(target.rpartition(":")[2])

    def _socks(self):
        self.request.recv(100)
        self.request.sendall(b"\5\2")
        assert all(part.encode() in self.request.recv(600, 2) for part in PROXY_LOGIN.split(":"))
        self.request.recv(600)
        self.request.sendall(b"\1\0")
        asked = self.request.recv(300)
        self.request.sendall(b"\5\0\0\1\0\0\0\0\0\0")
        return asked[5:-2].decode(), int.from_bytes(asked[-2:])


def certificates(folder, names):
    """Make a private authority, and return its file with a server's TLS context for these names."""
    make = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    own = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE", "-addext"]
    own.append("subjectAltName=" + ",".join(f"DNS:{name}" for name in names))
    for name, more in (("ca", []), ("server", own)):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*make, *files, *more], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "ca.pem", context


def token(name, expires):
    """A token in the shape that every agent accepts."""
    claims = {"exp": int(expires), "jti": name, "email": "scripted@example.org"}
    claims["https://api.openai.com/auth"] = {"chatgpt_account_id": "account", "chatgpt_plan_type": "pro"}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, name))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Provider(ScriptedModel):
    """The scripted model under the providers' own names. Each of its refresh tokens works once."""

    def __init__(self, context):
        super().__init__(lambda _: Reply("Done."))
        self.socket.close()
        self.context, self.lock = context, threading.Lock()
        self.RequestHandlerClass = type("Handler", (_Renewals, self.RequestHandlerClass), {})
        self.refresh_token, self.access_token, self.spent = "refresh-token-0", None, []
        self.hold_answer = lambda: None

    def finish_request(self, request, client_address):
        with suppress(OSError), self.context.wrap_socket(request.dup(), server_side=True) as secure:
            super().finish_request(secure, client_address)

    def renew(self, refresh_token):
        with self.lock:
            self.spent.append(refresh_token)
            if refresh_token != self.refresh_token:
                return 400, {"error": "invalid_grant"}
            self.refresh_token = f"refresh-token-{len(self.spent)}"
            self.access_token = token(f"access-{len(self.spent)}", time.time() + 36_000)
        self.hold_answer()
        tokens = dict.fromkeys(("access_token", "id_token"), self.access_token)
        return 200, tokens | {
            "refresh_token": self.refresh_token,
            "expires_in": 36_000,
            "scope": "user:inference",
        }


class _Renewals:
    def do_GET(self):
        if "accounts/check" in self.path:
            account = {"id": "account", "workspace_backend_origin": "https://chatgpt.com"}
            self._json(200, {"accounts": [account | {"account_routing_override": "NO_CONSTRAINT"}]})
        else:
            self._json(426 if self.headers["Upgrade"] else 404, {})

    def do_POST(self):
        if not self.path.endswith("/oauth/token"):
            return super().do_POST()
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        fields = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        time.sleep(1)  # Any run that could renew at the same time now does.
        return self._json(*self.server.renew(fields["refresh_token"]))

    def _json(self, status, body):
        self._send(status, [json.dumps(body).encode()], {})

    def send_header(self, name, value):
        is_json = name == "Content-Type" and not self.path.split("?")[0].endswith(("messages", "responses"))
        super().send_header(name, "application/json" if is_json else value)
