"""Runs operations on pooled connections, blocking."""

import threading
from functools import partial
from typing import Any, TypeVar

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.common.scripts import play
from alkstore_adapters.postgres.borrowed import run_borrowed
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import Connection
from alkstore_adapters.postgres.hints import Hints
from alkstore_adapters.postgres.plays import UserTransaction, by_itself
from alkstore_adapters.postgres.pool import Pool
from alkstore_domain.ports.runner import Op, Rows

T = TypeVar("T")


class PostgresRunner:
    def __init__(self, connector: Connector, hub: Hub, hints: Hints, pool_size: int) -> None:
        self._connector = connector
        self._hub = hub
        self._hints = hints
        self._new_pool = partial(Pool, connector, hub, pool_size)
        self._pool = self._new_pool()

    def run(self, op: Op[T]) -> T:
        pool = self._own_pool()
        connection = pool.acquire()
        try:
            return play(by_itself(op, connection, self._connector, self._hints), connection.run)
        finally:
            pool.release(connection)

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> T:
        pool, usual_limit_s = self._own_pool(), self._connector.silence_limit_s
        limit_s = min(silence_limit_s, usual_limit_s)
        connection = pool.acquire(limit_s)
        try:
            connection.silence_limit_s = limit_s
            return play(by_itself(op, connection, self._connector, self._hints), connection.run)
        finally:
            connection.silence_limit_s = usual_limit_s
            pool.release(connection)

    def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._hub.check_open()
        return run_borrowed(self._connector.encoding.fit(op), connection, self._hints, pooler=self._connector.pooler)

    def begin(self) -> "PostgresSession":
        pool = self._own_pool()
        connection = pool.acquire()
        transaction = UserTransaction(connection, self._connector, pool, self._hub, self._hints)
        try:
            play(transaction.begin(), connection.run)
        except BaseException:
            pool.release(connection)
            raise
        return PostgresSession(transaction, connection, pool)

    def close(self) -> None:
        self._pool.close()

    def after_fork_in_child(self) -> None:
        self._pool.disown()
        self._pool = self._new_pool()

    def _own_pool(self) -> Pool:
        self._hub.check_open()  # first, because it replaces the pool if it notices a fork
        return self._pool


class PostgresSession:
    def __init__(self, transaction: UserTransaction, connection: Connection, pool: Pool) -> None:
        self._transaction = transaction
        self._connection = connection
        self._pool = pool
        self._one_call_at_a_time = threading.Lock()

    def run(self, op: Op[T]) -> T:
        with self._one_call_at_a_time:
            return play(self._transaction.run(op), self._connection.run)

    def execute(self, sql: str, params: Any) -> Rows:
        with self._one_call_at_a_time, self._transaction.users_statement():
            cursor = self._connection.execute(sql, params, prepare=False)
            return [] if cursor.description is None else cursor.fetchall()

    def end(self, *, commit: bool) -> None:
        try:
            with self._one_call_at_a_time:
                play(self._transaction.end(commit=commit), self._connection.run)
        finally:
            self._pool.release(self._connection)
