"""A web server on loopback that answers with a function, and can misbehave on request."""

import hashlib
import http.client
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self):
        return self.query | dict(parse_qsl(self.body.decode()))


@dataclass
class Reply:
    status: int = 200
    # Bytes, or an iterable of them, which goes with no length.
    body: object = b""
    headers: dict = field(default_factory=dict)
    # Send only this many bytes, then hang up or, with `stall`, fall silent.
    cut: int | None = None
    stall: bool = False


def json(value, status=200, **headers):
    return Reply(status, dumps(value).encode(), {"Content-Type": "application/json", **headers})


def redirect(location):
    return Reply(302, headers={"Location": location})


def content(request, data, *, ranges=True, etag=True):
    """A file, or the part of it that was asked for."""
    headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'} if etag else {}
    wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
    if not (wanted and ranges):
        return Reply(200, data, headers)
    start, last = int(wanted[1]), min(int(wanted[2]), len(data) - 1)
    if start > last:
        return Reply(416)
    return Reply(
        206, data[start : last + 1], headers | {"Content-Range": f"bytes {start}-{last}/{len(data)}"}
    )


def files(contents, **options):
    """A handler for a dictionary of bytes by path, which may change while it is served."""

    def handle(request):
        data = contents.get(request.path.lstrip("/"))
        return Reply(404) if data is None else content(request, data, **options)

    return handle


def forward(request, port, *, without=(), host="127.0.0.1"):
    """What the server on another loopback port answers. Host is kept, since signatures cover it."""
    connection = http.client.HTTPConnection(host, port, timeout=60)
    try:
        headers = {name: value for name, value in request.headers.items() if name.lower() not in without}
        connection.request(request.method, request.target, request.body or None, headers)
        response = connection.getresponse()
        own = ("transfer-encoding", "connection")
        kept = {name.title(): value for name, value in response.getheaders() if name.lower() not in own}
        return Reply(response.status, response.read(), kept)
    finally:
        connection.close()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        reply = self.server.handle(request)
        sized = isinstance(reply.body, bytes)
        length = {"Content-Length": str(len(reply.body))} if sized else {}
        with suppress(OSError):
            self.send_response_only(reply.status)
            for name, value in (length | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                for chunk in [reply.body[: reply.cut]] if sized else reply.body:
                    self.wfile.write(chunk)
        if reply.stall:
            self.server.closing.wait()

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def web_server(handle, tls=None, host="127.0.0.1"):
    """Gives `.url`, `.port` and the `.requests` so far. `tls` is a server's ssl.SSLContext."""
    with _Server((host, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle, server.requests, server.closing = handle, [], threading.Event()
        server.port = server.server_address[1]
        server.url = f"{'https' if tls else 'http'}://{host}:{server.port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
