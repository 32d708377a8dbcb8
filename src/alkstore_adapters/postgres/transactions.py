"""What is said on our own connections, written once for the sync and the async runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.common.scripts import ALREADY_ATOMIC, Script, script
from alkstore_adapters.postgres.connecting import Connector
from alkstore_adapters.postgres.connections import AsyncConnection, Connection, ConnectionState
from alkstore_adapters.postgres.errors import translate
from alkstore_adapters.postgres.hints import Hints
from alkstore_adapters.postgres.pool import AsyncPool, Pool
from alkstore_adapters.postgres.upkeep import NO_TRANSACTION
from alkstore_domain.errors import Closed, DatabaseError
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")


def by_itself(op: Op[T], connection: ConnectionState, connector: Connector, hints: Hints) -> Script[T]:
    """A single statement commits by itself, which saves two round trips."""
    topics: set[Topic] = set()
    op, mode = connector.encoding.fit(op), connection.mode
    try:
        result = yield from script(_atomic(op) if mode.pooler else op, "$n", mode.brackets, topics)
    except psycopg.Error as error:
        connector.note_failure(connection, error)
        raise translate(error) from error
    if topics:
        yield from hints.after_commit(topics)
    return result


def _atomic(op: Op[T]) -> Op[T]:
    """Behind a pooler our settings last only for a transaction, so every operation that can be in one is."""
    try:
        step = next(op)
        if step is not NO_TRANSACTION:
            yield ATOMIC
        while True:
            step = op.send((yield step))
    except StopIteration as finished:
        result: T = finished.value
        return result


class UserTransaction:
    """A `store.transaction()` on one pooled connection."""

    def __init__(
        self,
        connection: Connection | AsyncConnection,
        connector: Connector,
        pool: Pool | AsyncPool,
        hub: Hub,
        hints: Hints,
    ) -> None:
        self._connection = connection
        self._connector = connector
        self._pool = pool
        self._hub = hub
        self._hints = hints
        self._topics: set[Topic] = set()

    def begin(self) -> Script[None]:
        with self._translating():
            yield self._connection.mode.begin_for_user, None

    def run(self, op: Op[T]) -> Script[T]:
        self._check_usable()
        with self._translating():
            return (yield from script(self._connector.encoding.fit(op), "$n", ALREADY_ATOMIC, self._topics))

    @contextmanager
    def users_statement(self) -> Iterator[None]:
        """It may run for as long as it likes."""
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

    def end(self, *, commit: bool) -> Script[None]:
        """A transaction that is left open is ended by the pool, which closes its connection."""
        if commit:
            self._check_usable()
            with self._translating():
                yield "COMMIT", None
            yield from self._hints.after_commit(self._topics)
        elif not self._pool.inherited and self._status() in (
            TransactionStatus.INTRANS,
            TransactionStatus.INERROR,
        ):
            with self._translating():
                yield "ROLLBACK", None

    def _check_usable(self) -> None:
        self._hub.check_open()
        if self._pool.inherited:
            raise Closed("this transaction belongs to the process that forked; begin a new one")
        if self._status() == TransactionStatus.IDLE:
            raise DatabaseError("your SQL ended the transaction; leave COMMIT and ROLLBACK to the with block")

    def _status(self) -> int:
        return self._connection.pgconn.transaction_status

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self._connector.note_failure(self._connection, error)
            raise translate(error) from error
