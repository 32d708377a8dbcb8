"""A throwaway Redis on loopback, with its default settings."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.postgres import free_port
from tests.support.waiting import wait_until


@contextmanager
def redis_server():
    """Yields its URL."""
    port = free_port()

    def is_listening():
        assert server.poll() is None, "redis-server has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server,
    ):
        try:
            wait_until(is_listening)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()
