"""Listening sockets, and the worker's small HTTP server."""

import socket
import threading
from typing import TYPE_CHECKING

from alkstore._extras import needing
from alkstore_domain.errors import AlkstoreError

if TYPE_CHECKING:
    from alkstore_app.supervisor.supervisor import Supervisor


def listen_on(host: str, port: int) -> socket.socket:
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AlkstoreError(f"cannot listen on port {port} of {host!r} ({error.strerror}); choose another") from error
    # Connections inherit it. Without it, a page's body waits 40 ms for its headers to be acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def serve_metrics(host: str, port: int, supervisor: "Supervisor") -> None:
    """`/metrics`, `/health` and `/live`, on a thread, for the life of the process."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    with needing("metrics", "--metrics-port"):
        from alkstore import _metrics

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, _metrics.of_workers(*supervisor.status()), _metrics.CONTENT_TYPE)
            elif path == "/health":
                self._answer(*((200, b"ok\n") if supervisor.status()[0].is_healthy else (503, b"unhealthy\n")))
            elif path == "/live":
                self._answer(*((200, b"ok\n") if supervisor.is_live() else (503, b"blocked\n")))
            else:
                self._answer(404, b"there are /metrics, /health and /live\n")

        def _answer(self, status: int, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Scrapes are not news."""

    server = ThreadingHTTPServer((host, port), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listen_on(host, port)
    threading.Thread(target=server.serve_forever, args=(60,), name="alkstore-metrics", daemon=True).start()
