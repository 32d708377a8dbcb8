import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.waiting import PATIENCE_S


class Server:
    """A real server of `application.py`, on a loopback socket that it inherits."""

    def __init__(self, port, log):
        self._port = port
        self._log = log

    def ask(self, name, number=0):
        """Returns the process that answered, and what the application's function returned."""
        try:
            url = f"http://127.0.0.1:{self._port}/{name}/{number}"
            with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_S) as response:
                reply = json.load(response)
        except OSError as error:
            reply = {"error": repr(error)}
        assert "error" not in reply, f"{reply['error']}\n{self.log}"
        return reply["process"], reply["value"]

    def ask_many(self, name, numbers):
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda number: self.ask(name, number), numbers))

    @property
    def log(self):
        return self._log.read_text()


@pytest.fixture
def serve(database, tmp_path):
    """`serve(arguments)` runs Python with them. In each, `{socket}` is the listening descriptor."""
    with ExitStack() as stack:

        def serve(arguments, *, at_start="used", **variables):
            listening = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            log = tmp_path / "server.log"
            process = subprocess.Popen(
                [sys.executable, *(argument.format(socket=listening.fileno()) for argument in arguments)],
                cwd=Path(__file__).parent,
                env={
                    **os.environ,
                    "HOME": str(tmp_path),  # gunicorn keeps a control socket there
                    "STORE_URL": database.url,
                    "STORE_OPTIONS": json.dumps(database.options),
                    "STORE_AT_START": at_start,
                    **variables,
                },
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
                pass_fds=[listening.fileno()],
                start_new_session=True,
            )
            stack.callback(kill_with_its_workers, process)
            with listening:  # closed here, so that a server which dies refuses connections
                return Server(listening.getsockname()[1], log)

        yield serve


def kill_with_its_workers(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
