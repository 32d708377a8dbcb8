"""The faults. Each is in force inside its `with` block, and touches only what the test itself started."""

import os
import resource
import time
from contextlib import closing, contextmanager

import psycopg

from tests.chaos.fleet import POSTS, WORKERS

UNLIMITED = resource.getrlimit(resource.RLIMIT_FSIZE)


class Faults:
    def __init__(self, fleet, database, chance):
        self.fleet, self.database, self.chance = fleet, database, chance

    def victim(self):
        return self.chance.choice([*POSTS, *WORKERS])

    @contextmanager
    def sigkill(self):
        self.fleet.kill(self.victim())
        yield

    @contextmanager
    def sigstop(self):
        child = self.fleet.members[self.victim()]
        child.freeze()
        try:
            yield
        finally:
            child.thaw()


class SqliteFaults(Faults):
    def deck(self):
        return [self.sigkill] * 3 + [self.sigstop] * 3 + [self.write_lock] * 2 + [self.full_disk] * 2

    @contextmanager
    def write_lock(self):
        with closing(self.database.connect(timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def full_disk(self):
        """First a limit somewhere in the WAL, which can cut a write short; then no room at all."""
        try:
            self._limit_files(int(self.chance.random() * os.stat(f"{self.database.path}-wal").st_size))
            time.sleep(0.05)
            self._limit_files(0)
            self.fleet.wait_for_more("error")
            yield
        finally:
            self._limit_files(UNLIMITED[0])

    def _limit_files(self, size):
        for child in self.fleet.members.values():
            if child.alive:
                resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (size, UNLIMITED[1]))


class PostgresFaults(Faults):
    def __init__(self, fleet, database, chance, cluster, proxy):
        super().__init__(fleet, database, chance)
        self.cluster, self.proxy = cluster, proxy

    def deck(self):
        brief = [self.sigkill, self.sigstop, self.write_lock, self.killed_backends, self.stalled_proxy]
        return [*brief * 3, self.lost_commit_reply, self.restart, self.immediate_stop, self.full_disk]

    @contextmanager
    def write_lock(self):
        table = self.database.table(self.chance.choice(["jobs", "jobs", "events", "consumers", "locks"]))
        with closing(self.database.connect()) as connection:
            connection.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")
            yield

    @contextmanager
    def killed_backends(self):
        share = self.chance.choice([2, 1])
        killed = self.database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'alkstore%'"
            f" ORDER BY state_change DESC LIMIT (SELECT count(*) / {share} FROM pg_stat_activity)"
        )
        assert (True,) in killed
        yield

    @contextmanager
    def stalled_proxy(self):
        self.proxy.stall()
        try:
            yield
        finally:
            self.proxy.resume()

    @contextmanager
    def lost_commit_reply(self):
        self.proxy.lose_commit_reply(self.chance.choice([b"INSERT INTO orders", b"INSERT INTO effects"]))
        self.fleet.wait_for(lambda: not self.proxy.is_waiting_for_marker, "a transaction to cut")
        yield

    def restart(self):
        return self._stopped("fast")

    def immediate_stop(self):
        return self._stopped("immediate")

    @contextmanager
    def full_disk(self):
        """As on a full disk, the next write to the WAL fails, and the server panics and recovers."""
        doomed = self._server_processes()
        self.cluster.forbid_writes(doomed)
        yield
        self.fleet.wait_for(lambda: (now := self._server_processes()) and not now & doomed, "the crash and recovery")

    @contextmanager
    def _stopped(self, mode):
        self.cluster.stop(mode)
        try:
            yield
        finally:
            self.cluster.start()

    def _server_processes(self):
        try:
            rows = self.database.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        except psycopg.OperationalError:
            return set()
        return {pid for (pid,) in rows}
