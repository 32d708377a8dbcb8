"""A loopback TCP proxy in front of a test's own Postgres, which can go silent or lose a reply."""

import selectors
import socket
import threading
from contextlib import suppress

LOOPBACK = "127.0.0.1"
# ReadyForQuery with no transaction open: whatever the client asked for has been committed.
READY_AND_IDLE = b"Z\x00\x00\x00\x05I"


class _Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.stalled = False
        self.doomed = False


class Proxy:
    """Forwards inside its `with` block. It reads the traffic, so connect with `sslmode=disable`."""

    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._lock = threading.Lock()
        self._links = set()
        self._stalling = False
        self._marker = None
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def route(self, url):
        """`url`, through this proxy."""
        direct = f"{LOOPBACK}:{self._server_port}/"
        assert direct in url
        separator = "&" if "?" in url else "?"
        return f"{url.replace(direct, f'{LOOPBACK}:{self.port}/')}{separator}sslmode=disable"

    def stall(self):
        """Forward nothing more and close nothing, on open connections and on new ones."""
        with self._lock:
            self._stalling = True
            for link in self._links:
                link.stalled = True

    def admit_new_connections(self):
        """The stalled ones stay silent for ever, as after a failover or a dropped NAT entry."""
        with self._lock:
            self._stalling = False

    def resume(self):
        """Deliver, late, all that was held back."""
        with self._lock:
            self._stalling = False
            for link in self._links:
                link.stalled = False
                for end in (link.client, link.server):
                    if end not in self._selector.get_map():
                        self._selector.register(end, selectors.EVENT_READ, link)

    def lose_commit_reply(self, marker):
        """Cut the next connection to send `marker`, once the server commits and before the client hears."""
        with self._lock:
            self._marker = marker

    @property
    def is_waiting_for_marker(self):
        return self._marker is not None

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self._closing = True
        self._thread.join()
        for link in list(self._links):
            self._cut(link)
        self._selector.close()
        self._listener.close()

    def _serve(self):
        while not self._closing:
            for key, _ in self._selector.select(0.02):
                with self._lock:
                    if key.fileobj is self._listener:
                        self._accept()
                    elif key.data in self._links:
                        self._forward(key.data, key.fileobj)

    def _accept(self):
        client, _ = self._listener.accept()
        try:
            link = _Link(client, socket.create_connection((LOOPBACK, self._server_port)))
        except OSError:
            client.close()
            return
        link.stalled = self._stalling
        self._links.add(link)
        for end in (link.client, link.server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(end, selectors.EVENT_READ, link)

    def _forward(self, link, source):
        if link.stalled:
            self._selector.unregister(source)
            return
        with suppress(OSError):
            data = source.recv(1 << 16)
            if source is link.client and self._marker and self._marker in data:
                link.doomed, self._marker = True, None
            lost = link.doomed and source is link.server and READY_AND_IDLE in data
            if data and not lost:
                (link.server if source is link.client else link.client).sendall(data)
                return
        self._cut(link)

    def _cut(self, link):
        self._links.remove(link)
        for end in (link.client, link.server):
            with suppress(KeyError):
                self._selector.unregister(end)
            end.close()
