"""A throwaway PgBouncer, on loopback, in front of one test's database."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.support.postgres import free_port
from tests.support.waiting import wait_until

SERVER_CONNECTIONS = 3
# With round robin over several open connections, one client's transactions keep changing session.
SETTINGS = """
[databases]
app = {server} connect_query='SET search_path TO {search_path}'

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
server_round_robin = 1
default_pool_size = 40
max_client_conn = 200
log_connections = 0
log_disconnections = 0
"""


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def behind_pgbouncer(database, mode="transaction"):
    """Points the database's URL and options, and so all its stores and connections, at a pooler."""
    direct_url, direct_options, port = database.url, database.options, free_port()
    url = f"postgresql://app@127.0.0.1:{port}/app?sslmode=disable"
    server = {
        name: value
        for name, value in conninfo_to_dict(direct_url).items()
        if name in {"host", "port", "dbname", "user", "password"}
    }
    with tempfile.TemporaryDirectory(prefix="alkstore-pgbouncer-") as folder:
        settings, log = Path(folder, "pgbouncer.ini"), Path(folder, "log")
        place = " ".join(f"{name}={value}" for name, value in server.items())
        settings.write_text(SETTINGS.format(server=place, search_path=database.user_schema, port=port, mode=mode))
        account = ["--user=postgres"] if os.geteuid() == 0 else []  # It refuses to run as root.
        with log.open("w") as output:
            process = subprocess.Popen([find_pgbouncer(), *account, settings], stdout=output, stderr=output)
        try:
            wait_until(lambda: "process up" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            with ExitStack() as open_transactions:
                for _ in range(SERVER_CONNECTIONS):
                    open_transactions.enter_context(psycopg.connect(url)).execute("SELECT 1")
            database.url, database.options = url, direct_options | {"pooler": True, "listen_url": direct_url}
            yield database
        finally:
            database.url, database.options = direct_url, direct_options
            process.kill()
            process.wait()
