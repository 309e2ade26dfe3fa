"""Just enough HTTP on loopback for the stand-in and the fault proxy."""

import http.client
import json
import threading
from base64 import b64encode
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Call:
    method: str
    target: str
    body: bytes = field(default=b"", repr=False)
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"}, repr=False)

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def params(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    def json(self):
        return json.loads(self.body or "{}")


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    @classmethod
    def of(cls, value, status=200):
        return cls(status, json.dumps(value).encode())

    @classmethod
    def error(cls, status, reason, kind="illegal_argument_exception"):
        return cls.of({"error": {"type": kind, "reason": reason}, "status": status}, status)

    def json(self):
        return json.loads(self.body)


def forward(url, call):
    parts = urlsplit(url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    headers = {
        name: value for name, value in call.headers.items() if name in ("content-type", "authorization")
    }
    if parts.username:
        headers["authorization"] = (
            f"Basic {b64encode(f'{parts.username}:{parts.password}'.encode()).decode()}"
        )
    with closing(connect(parts.hostname, parts.port)) as connection:
        connection.request(call.method, call.target, call.body or None, headers)
        response = connection.getresponse()
        return Reply(response.status, response.read())


@contextmanager
def serving(respond, tls=None):
    """Yield the URL of a server. `respond` maps a Call to a Reply, or to None to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = respond(Call(self.command, self.path, body, headers))
            if reply is None:
                self.close_connection = True
                return
            self.send_response(reply.status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply.body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply.body)

        do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
