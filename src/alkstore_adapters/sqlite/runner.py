"""Runs operations on the store's own connections: on a reader until they first write, then on the writer."""

import os
import sqlite3
import threading
from functools import partial
from typing import Any, Generic, TypeVar

from alkstore_adapters.common.catalog import Statement
from alkstore_adapters.common.hub import Hub
from alkstore_adapters.sqlite.borrowed import run_borrowed
from alkstore_adapters.sqlite.errors import FAILURES, translate
from alkstore_adapters.sqlite.statistics import WRITES_BETWEEN_CHECKS, forget_misleading_statistics
from alkstore_adapters.sqlite.substrate.connections import Readers, Writer
from alkstore_adapters.sqlite.substrate.errors import Gone
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, Patience
from alkstore_domain.errors import AlkstoreError, Closed, DatabaseError, SelfDeadlock
from alkstore_domain.ports.runner import ATOMIC, Op, Rows

T = TypeVar("T")


class Finished(Generic[T]):
    """Stands in for the next step of an operation that has returned."""

    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        self.value = value


def advance(op: Op[Any], reply: Any = None) -> Any:
    """The next step that needs the database. Hints are dropped: the watcher sees every commit."""
    try:
        step = op.send(reply)
        while type(step) is not Statement and step is not ATOMIC:
            step = next(op)
    except StopIteration as stop:
        return Finished(stop.value)
    return step


def is_read(step: object) -> bool:
    return type(step) is Statement and not step.query.writes


def self_deadlock(holder: str) -> SelfDeadlock:
    return SelfDeadlock(
        f"this {holder} has the store's transaction open, and SQLite has one writer;"
        " pass tx=, or make the call after the transaction"
    )


class SqliteRunner:
    def __init__(self, file: DatabaseFile, hub: Hub) -> None:
        self.file = file
        self.writer = Writer(file)
        self.readers = Readers(file)
        self.slots = [self.writer, *self.readers.slots]
        self.in_session = False
        self._hub = hub
        self._writes = 0
        self._session_thread: int | None = None

    def run(self, op: Op[T]) -> T:
        patience = self.file.patience()
        step = advance(op)
        if is_read(step):
            step = self.read(op, step, patience)
        if type(step) is not Finished:
            if self._session_thread == threading.get_ident():
                self._hub.check_open()
                raise self_deadlock("thread")
            step = self.write(op, step, patience)
        result: T = step.value
        return result

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> T:
        """There is no server to fall silent, and a new connection would wait for the same lock."""
        return self.run(op)

    def read(self, op: Op[Any], step: Any, patience: Patience) -> Any:
        try:
            self.check_open()
            while is_read(step):
                step = advance(op, self.readers.execute(partial(step.bind, "?"), patience))
        except FAILURES as error:
            raise self.explain(error) from error
        return step

    def write(self, op: Op[Any], step: Any, patience: Patience) -> Any:
        writer = self.writer
        try:
            self._hub.check_open()
            writer.acquire(patience)
            try:
                self.check_open()  # again, since it may have closed during the wait
                self._count_write(patience)
                step = self.finish(op, step, patience)
                if writer.in_transaction:
                    writer.commit()
            finally:
                writer.release()
        except FAILURES as error:
            raise self.explain(error) from error
        return step

    def _count_write(self, patience: Patience) -> None:
        if self._writes % WRITES_BETWEEN_CHECKS == 0:
            forget_misleading_statistics(self.writer, patience)
        self._writes += 1

    def finish(self, op: Op[Any], step: Any, patience: Patience) -> Any:
        """For the writer's holder."""
        writer = self.writer
        while type(step) is not Finished:
            if step is not ATOMIC:
                step = advance(op, writer.execute(partial(step.bind, "?"), patience))
                continue
            if not writer.in_transaction:
                writer.begin(patience)
            step = advance(op)
        return step

    def run_borrowed(self, op: Op[T], connection: object) -> T:
        self.check_before_borrowing()
        return run_borrowed(op, connection)

    def check_before_borrowing(self) -> None:
        try:
            self.check_open()
        except FAILURES as error:
            raise self.explain(error) from error

    def begin(self) -> "SqliteSession":
        if self._session_thread == threading.get_ident():
            self._hub.check_open()
            raise self_deadlock("thread")
        session = self.open_session(self.file.patience())
        self._session_thread = threading.get_ident()
        return session

    def open_session(self, patience: Patience) -> "SqliteSession":
        try:
            self._hub.check_open()
            self.writer.acquire(patience)
            try:
                self.check_open()
                self._count_write(patience)
                self.writer.begin(patience)
            except BaseException:
                self.writer.release()
                raise
        except FAILURES as error:
            raise self.explain(error) from error
        self.in_session = True
        return SqliteSession(self)

    def close_session(self) -> None:
        self._session_thread = None
        self.in_session = False
        self.writer.release()

    def check_open(self) -> None:
        """Looks at the file itself, so that no write is acknowledged after it was deleted or replaced."""
        self._hub.check_open()
        self.file.check_identity()

    def explain(self, error: BaseException) -> AlkstoreError:
        if isinstance(error, Gone):
            self._hub.close(str(error))
        reason = self._hub.closed_because
        return translate(error) if reason is None else Closed(reason)

    def close(self) -> None:
        for slot in self.slots:
            slot.retire()


class SqliteSession:
    def __init__(self, runner: SqliteRunner) -> None:
        self._runner = runner
        self._process = os.getpid()
        self._one_call_at_a_time = threading.Lock()

    def run(self, op: Op[T]) -> T:
        runner = self._runner
        try:
            with self._one_call_at_a_time:
                self._connection()
                result: T = runner.finish(op, advance(op), runner.file.patience()).value
                return result
        except FAILURES as error:
            raise runner.explain(error) from error

    def execute(self, sql: str, params: Any) -> Rows:
        try:
            with self._one_call_at_a_time:
                rows = self._connection().execute(sql, () if params is None else params).fetchall()
                self._connection()
                return rows
        except (*FAILURES, OverflowError, UnicodeError) as error:
            raise self._runner.explain(error) from error

    def end(self, *, commit: bool) -> None:
        runner = self._runner
        if self._process != os.getpid():
            if commit:
                runner.check_open()
            return
        try:
            with self._one_call_at_a_time:
                try:
                    if commit:
                        self._connection().execute("COMMIT")
                finally:
                    runner.close_session()
        except FAILURES as error:
            raise runner.explain(error) from error

    def _connection(self) -> sqlite3.Connection:
        self._runner.check_open()
        connection = self._runner.writer.connection
        if connection is None or not connection.in_transaction:
            raise DatabaseError("your SQL ended the transaction; leave COMMIT and ROLLBACK to the with block")
        return connection
