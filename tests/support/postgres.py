"""A throwaway Postgres cluster on loopback, started from the installed binaries."""

import functools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 200
"""
QUICK_AND_UNSAFE = """
shared_buffers = 64MB
fsync = off
full_page_writes = off
wal_init_zero = off
"""


@functools.cache
def find_binaries():
    """The directory that holds the server's programs, or None."""
    if shutil.which("pg_config") is None:
        return None
    answer = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True, check=False)
    directory = Path(answer.stdout.strip())
    # The client's development package has pg_config but no server.
    return directory if answer.returncode == 0 and (directory / "initdb").exists() else None


def folder_in_memory():
    """Or None. Each test makes and drops dozens of tables and indexes, which is dozens of files."""
    folder = Path("/dev/shm")
    return folder if folder.is_dir() and shutil.disk_usage(folder).free > 4 * 2**30 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    """Running inside its `with` block, and removed after it. Restarts keep the port and the data."""

    def __init__(self, *, durable=False):
        self._settings = SETTINGS if durable else SETTINGS + QUICK_AND_UNSAFE
        self.port = free_port()
        self._root = Path(tempfile.mkdtemp(prefix="alkstore-postgres-", dir=None if durable else folder_in_memory()))
        self._data = self._root / "data"
        self._log = self._root / "server.log"
        self._account = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            self._account = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(self._root, "postgres", "postgres")

    @property
    def url(self):
        return f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    @property
    def running(self):
        return (self._data / "postmaster.pid").exists()

    def start(self):
        if not self._data.exists():
            self._run("initdb", "--username=postgres", "--auth=trust", "-E", "UTF8", "--no-locale", "-N")
            with (self._data / "postgresql.conf").open("a") as settings:
                settings.write(self._settings)
        self._run("pg_ctl", "start", "--wait", f"--log={self._log}", f"--options=-p {self.port}")

    def stop(self, mode="fast"):
        """`mode` is pg_ctl's: "smart", "fast", or "immediate" for a crash."""
        if self.running:
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def standby(self):
        """A cluster, not yet started, that follows this one."""
        standby = Cluster()
        standby._run("pg_basebackup", f"--dbname={self.url}", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        return standby

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def require_password(self, role):
        rules = self._data / "pg_hba.conf"
        rules.write_text(f"host all {role} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        self.restart()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def forbid_writes(self, pids):
        """These processes of the server can no longer write to any file. Their replacements can."""
        for pid in pids:
            # Unchecked, because the first refused write takes the other processes down with it.
            command = ["prlimit", f"--pid={pid}", "--fsize=0", "--core=0"]
            subprocess.run(command, capture_output=True, check=False, **self._account)

    def remove(self):
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self._root, ignore_errors=True)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.remove()
            raise
        return self

    def __exit__(self, *exc_info):
        self.remove()

    def _run(self, program, *arguments):
        outcome = subprocess.run(
            [find_binaries() / program, *arguments, f"--pgdata={self._data}"],
            cwd=self._root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
            check=False,
            **self._account,
        )
        if outcome.returncode != 0:
            log = self._log.read_text()[-2000:] if self._log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{outcome.stdout}{outcome.stderr}{log}")
