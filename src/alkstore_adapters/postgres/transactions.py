"""A `store.transaction()`, which has one pooled connection until it ends."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from alkstore_adapters.common.execution import ALREADY_ATOMIC, SqlProgram, program
from alkstore_adapters.postgres.connection.base import AsyncConnection, Connection
from alkstore_adapters.postgres.connection.pool import BasePool
from alkstore_adapters.postgres.errors import translate
from alkstore_adapters.postgres.wakeups.notifier import WakeNotifier
from alkstore_domain.errors import Closed, DatabaseError
from alkstore_domain.ports.runner import Op, Rows
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")
C = TypeVar("C", Connection, AsyncConnection)


class _BaseTransaction(Generic[C]):
    def __init__(self, connection: C, pool: BasePool[C], notifier: WakeNotifier) -> None:
        self._connection: C = connection
        self._pool: BasePool[C] = pool
        self._notifier = notifier
        self._topics: set[Topic] = set()
        self._one_call_at_a_time: Any = threading.Lock() if isinstance(connection, Connection) else asyncio.Lock()

    def begin(self) -> SqlProgram[Self]:
        try:
            with self._translating():
                yield self._connection.mode.begin_for_user, None
        except BaseException:
            self._pool.release(self._connection)
            raise
        return self

    def _run(self, op: Op[T]) -> SqlProgram[T]:
        self._check_usable()
        with self._translating():
            return (yield from program(op, "$n", ALREADY_ATOMIC, self._topics))

    @contextmanager
    def _users_statement(self) -> Iterator[None]:
        """The user's own SQL has no time limit."""
        self._check_usable()
        limit, self._connection.silence_limit_s = self._connection.silence_limit_s, None
        try:
            with self._translating():
                yield
        except (TypeError, UnicodeError) as error:  # how psycopg refuses some parameters
            raise DatabaseError(f"Postgres cannot take the statement's parameters: {error}") from error
        finally:
            self._connection.silence_limit_s = limit
        self._check_usable()

    def _end(self, commit: bool) -> SqlProgram[None]:
        """A transaction that this leaves open is ended by the pool, which closes its connection."""
        status = self._connection.pgconn.transaction_status
        with self._translating():
            if commit:
                self._check_usable()
                yield "COMMIT", None
                self._connection.replication.check()
                yield from self._notifier.after_commit(self._topics)
            elif not self._pool.inherited and status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                yield "ROLLBACK", None

    def _check_usable(self) -> None:
        self._pool.lifecycle.check_open()
        if self._pool.inherited:
            raise Closed("this transaction belongs to the process that forked; begin a new one")
        if self._connection.pgconn.transaction_status == TransactionStatus.IDLE:
            raise DatabaseError("your SQL ended the transaction; leave COMMIT and ROLLBACK to the with block")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self._pool.factory.note_failure(self._connection, error)
            raise translate(error) from error


class PostgresTransaction(_BaseTransaction[Connection]):
    def run(self, op: Op[T]) -> T:
        with self._one_call_at_a_time:
            return self._connection.run_program(self._run(op))

    def execute(self, sql: str, params: Any) -> Rows:
        with self._one_call_at_a_time, self._users_statement():
            cursor = self._connection.execute(sql, params, prepare=False)
            return [] if cursor.description is None else cursor.fetchall()

    def end(self, *, commit: bool) -> None:
        try:
            with self._one_call_at_a_time:
                self._connection.run_program(self._end(commit))
        finally:
            self._pool.release(self._connection)


class AsyncPostgresTransaction(_BaseTransaction[AsyncConnection]):
    async def run(self, op: Op[T]) -> T:
        async with self._one_call_at_a_time:
            return await self._connection.run_program(self._run(op))

    async def execute(self, sql: str, params: Any) -> Rows:
        async with self._one_call_at_a_time:
            with self._users_statement():
                cursor = await self._connection.execute(sql, params, prepare=False)
                return [] if cursor.description is None else await cursor.fetchall()

    async def end(self, *, commit: bool) -> None:
        try:
            async with self._one_call_at_a_time:
                await self._connection.run_program(self._end(commit))
        finally:
            self._pool.release(self._connection)
