"""The two example shops, run by their READMEs' commands in processes of their own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import PATIENCE_S, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
ALKSTORE = Path(sys.executable).with_name("alkstore")

NIGHTLY_REPORT = """
from datetime import UTC, datetime, timedelta
from alkstore.testing import ManualClock
from shop.models import DATABASE_URL
from shop.tasks import app

clock = ManualClock(datetime.now(UTC))
with app.override(DATABASE_URL, clock=clock):
    clock.advance(timedelta(days=2))
    print(app.drain())
"""


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        self.env |= {"PYTHONPATH": str(EXAMPLES), "PYTHONWARNINGS": "error", "no_proxy": "127.0.0.1"}

    def run(self, *command):
        outcome = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=PATIENCE_S, check=False
        )
        assert outcome.returncode == 0, outcome.stderr
        assert "Warning" not in outcome.stderr
        return outcome.stdout

    @contextmanager
    def running(self, *command, **options):
        with subprocess.Popen(command, cwd=self.folder, env=self.env, **options) as process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(PATIENCE_S)
                finally:
                    process.kill()


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def webhooks(shell):
    """What a partner's server has received."""
    received = []

    class Partner(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Partner) as server:
        shell.env["WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield received
        server.shutdown()


@contextmanager
def serving(shell, api):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            shell.running(sys.executable, "-m", "uvicorn", api, "--fd", str(fd), "--ws", "none", pass_fds=[fd]),
            httpx.Client(base_url=url, timeout=PATIENCE_S, trust_env=False) as client,
        ):
            yield client


def test_the_fastapi_shop(engine, request, shell, webhooks):
    url = "sqlite:///shop.db" if engine == "sqlite" else request.getfixturevalue("own_cluster").url
    shell.env["DATABASE_URL"] = url.replace("postgresql:", "postgresql+psycopg:")
    shell.run(sys.executable, "-m", "shop.models")

    with serving(shell, "shop.web:api") as client:

        def order(email, quantity):
            return client.post("/orders", json={"email": email, "product": "tea", "quantity": quantity})

        first = order("ada@example.com", 2).json()
        assert order("eve@declined.example", 100).status_code == 402
        assert client.get("/orders").json() == [first | {"confirmed": False}]

        with shell.running(ALKSTORE, "worker", "shop.tasks:app") as worker:
            second = order("bob@example.com", 3).json()
            confirmed = [placed | {"confirmed": True} for placed in (first, second)]
            wait_until(lambda: client.get("/orders").json() == confirmed, interval=0.05)
            wait_until(lambda: client.get("/sales").json() == {"tea": 5}, interval=0.05)
            wait_until(lambda: len(webhooks) >= 2)
        assert worker.returncode == 0
        assert webhooks[:2] == [{"order": first["id"]}, {"order": second["id"]}]

    assert shell.run(sys.executable, "-c", NIGHTLY_REPORT) == "2\n"  # the report, and its webhook
    assert {"sales": {"tea": 5}} in webhooks


def test_the_django_shop(engine, request, shell):
    shell.folder = shutil.copytree(EXAMPLES / "django_shop", shell.folder / "shop")
    if engine == "postgres":
        port = str(request.getfixturevalue("own_cluster").port)
        shell.env |= {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "postgres", "PGDATABASE": "postgres"}

    def manage(*arguments):
        return shell.run(sys.executable, "manage.py", *arguments)

    manage("migrate")
    assert "Found 2 test(s)" in manage("test")
    order = "Client(SERVER_NAME='localhost').post('/orders', {'email': 'ada@example.com', 'quantity': 2})"
    manage("shell", "-c", f"from django.test import Client; {order}")
    assert "To: ada@example.com" in manage("alkstore", "worker", "--burst")
