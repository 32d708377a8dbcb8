"""What is said on our own connections, written once for the sync and the async runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from alkstore_adapters.common.hub import Hub
from alkstore_adapters.common.scripts import ALREADY_ATOMIC, Script, script
from alkstore_adapters.postgres.connecting import AsyncConnection, Connection, Connector
from alkstore_adapters.postgres.errors import translate
from alkstore_adapters.postgres.hints import Hints
from alkstore_adapters.postgres.pool import AsyncPool, Pool
from alkstore_domain.errors import Closed, DatabaseError
from alkstore_domain.ports.running import ATOMIC, Op
from alkstore_domain.ports.waking import Topic

T = TypeVar("T")


def by_itself(op: Op[T], connector: Connector, hints: Hints) -> Script[T]:
    """A single statement commits by itself, which saves two round trips."""
    topics: set[Topic] = set()
    try:
        # Behind a pooler our settings last only for a transaction, so every operation needs one.
        result = yield from script(_atomic(op) if connector.pooler else op, "$n", connector.brackets, topics)
    except psycopg.Error as error:
        raise translate(error) from error
    if topics:
        yield from hints.after_commit(topics)
    return result


def _atomic(op: Op[T]) -> Op[T]:
    yield ATOMIC
    return (yield from op)


class UserTransaction:
    """A `store.transaction()` on one pooled connection."""

    def __init__(
        self, connection: Connection | AsyncConnection, pool: Pool | AsyncPool, hub: Hub, hints: Hints
    ) -> None:
        self._connection = connection
        self._pool = pool
        self._hub = hub
        self._hints = hints
        self._topics: set[Topic] = set()

    def begin(self, connector: Connector) -> Script[None]:
        with _translating():
            yield connector.begin_for_user, None

    def run(self, op: Op[T]) -> Script[T]:
        self._check_usable()
        with _translating():
            return (yield from script(op, "$n", ALREADY_ATOMIC, self._topics))

    @contextmanager
    def users_statement(self) -> Iterator[None]:
        """It may run for as long as it likes."""
        self._check_usable()
        limit, self._connection.silence_limit_s = self._connection.silence_limit_s, None
        try:
            with _translating():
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
            with _translating():
                yield "COMMIT", None
            yield from self._hints.after_commit(self._topics)
        elif not self._pool.inherited and self._status() in (
            TransactionStatus.INTRANS,
            TransactionStatus.INERROR,
        ):
            with _translating():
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
def _translating() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise translate(error) from error
