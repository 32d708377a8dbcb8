"""A primary and its standby on two ports. After a failover, a new standby takes the old primary's port."""

import os
import signal
from contextlib import ExitStack, contextmanager

import psycopg

from tests.support.postgres import free_port
from tests.support.waiting import wait_until


def ask(cluster, sql):
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


class Pair(ExitStack):
    def __init__(self, primary):
        super().__init__()
        self.primary, self.standby, self._spare_port = primary, None, free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{self._spare_port}/postgres"
        self._configure("restart_after_crash", "off")

    def add_standby(self, *, synchronous=True):
        self.standby = self.primary.standby()
        self.standby.port = self._spare_port
        self.enter_context(self.standby)
        if synchronous:
            # After the copy, so that the standby takes writes as soon as it is promoted.
            self._configure("synchronous_standby_names", "*")
        state = [("streaming", "sync" if synchronous else "async")]
        wait_until(lambda: ask(self.primary, "SELECT state, sync_state FROM pg_stat_replication") == state)
        # Commits start to wait once the checkpointer has read the setting. The standby then needs the earlier ones.
        ask(self.primary, "CHECKPOINT")
        ((position,),) = ask(self.primary, "SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: ask(self.primary, f"SELECT 1 FROM pg_stat_replication WHERE flush_lsn >= '{position}'"))

    @contextmanager
    def crashing(self):
        """Inside the block the standby is sent nothing. At its end the primary crashes, and stays down."""
        ((sender,),) = ask(self.primary, "SELECT pid FROM pg_stat_replication")
        os.kill(sender, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(sender, signal.SIGKILL)  # Postgres then ends all of its processes at once.
            wait_until(lambda: not self.primary.running)

    def waiting_commits(self):
        return [pid for (pid,) in ask(self.primary, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'")]

    def promote(self):
        self.standby.promote()
        self.primary.remove()
        self.primary, self.standby, self._spare_port = self.standby, None, self.primary.port

    def _configure(self, name, value):
        ask(self.primary, f"ALTER SYSTEM SET {name} = '{value}'")
        ask(self.primary, "SELECT pg_reload_conf()")
