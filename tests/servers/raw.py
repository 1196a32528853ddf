"""A server on loopback that speaks no protocol: it sends what it is told to, byte for byte."""

import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.request.recv(65536)
            for chunk in self.server.chunks():
                if self.server.closing.is_set():
                    return
                self.request.sendall(chunk)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True


@contextmanager
def raw_server(chunks):
    """Gives its port. Each connection gets what `chunks()` yields, and is then closed."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.chunks, server.closing = chunks, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.closing.set()
            server.shutdown()
