"""Runs operations on the store's own connections: on a reader until they first write, then on the writer."""

import os
import sqlite3
import threading
from typing import Any, TypeVar

from attrs import define

from alkstore_adapters.common.execution import WHICH_CONNECTION, needs_atomic
from alkstore_adapters.common.queries import Statement
from alkstore_adapters.common.waiters import Lifecycle
from alkstore_adapters.sqlite.borrowed import run_borrowed
from alkstore_adapters.sqlite.errors import FAILURES, translate
from alkstore_adapters.sqlite.statistics import WRITES_BETWEEN_CHECKS, forget_misleading_statistics
from alkstore_adapters.sqlite.substrate.connections import Readers, Writer, insert_one
from alkstore_adapters.sqlite.substrate.errors import DatabaseGone
from alkstore_adapters.sqlite.substrate.file import DatabaseFile, Deadline
from alkstore_domain.errors import AlkstoreError, Closed, DatabaseError, SelfDeadlock
from alkstore_domain.ports.runner import ATOMIC, Op, Rows, wrong_step
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")


@define
class Done:
    """Stands in for the next step of an operation that has returned."""

    value: Any


def advance(op: Op[Any], reply: Any = None) -> Any:
    """The next step that needs the database. Topics are dropped, because the watcher sees every commit."""
    try:
        step = op.send(reply)
        while type(step) is not Statement and step is not ATOMIC:
            if type(step) is not Topic and step is not WHICH_CONNECTION:
                raise wrong_step(step)
            step = next(op)
    except StopIteration as stop:
        return Done(stop.value)
    return step


def is_read(step: object) -> bool:
    return type(step) is Statement and step.query.kind == "reads"


def self_deadlock(holder: str) -> SelfDeadlock:
    return SelfDeadlock(
        f"this {holder} has the store's transaction open, and SQLite has one writer;"
        " pass tx=, or make the call after the transaction"
    )


class SqliteRunner:
    def __init__(self, file: DatabaseFile, lifecycle: Lifecycle) -> None:
        self.file = file
        self.writer = Writer(file)
        self.readers = Readers(file)
        self.connections = [self.writer, *self.readers.connections]
        self.in_transaction = False
        self.lifecycle = lifecycle
        self._writes = 0
        self._transaction_thread: int | None = None

    def run(self, op: Op[T]) -> T:
        deadline = self.file.deadline()
        step = advance(op)
        if is_read(step):
            step = self.read(op, step, deadline)
        if type(step) is not Done:
            if self.in_transaction:
                self._check_no_deadlock()
            step = self.write(op, step, deadline)
        result: T = step.value
        return result

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> T:
        """The same as `run`: SQLite has no server to fall silent, and a new connection would wait for the same lock."""
        return self.run(op)

    def read(self, op: Op[Any], step: Any, deadline: Deadline) -> Any:
        try:
            self.check_open()
            while is_read(step):
                step = advance(op, self.readers.execute(step.bind, deadline))
        except FAILURES as error:
            raise self.explain(error) from error
        return step

    def write(self, op: Op[Any], step: Any, deadline: Deadline) -> Any:
        try:
            self._acquire_writer(deadline)
            try:
                step = self.finish(op, step, deadline)
                self.writer.commit()
            finally:
                self.writer.release()
        except FAILURES as error:
            raise self.explain(error) from error
        return step

    def _acquire_writer(self, deadline: Deadline, *, begin: bool = False) -> None:
        self.lifecycle.check_open()
        self.writer.acquire(deadline)
        try:
            if self.lifecycle.closed_because is not None:  # it has closed during the wait
                self.lifecycle.check_open()
            self.file.check_identity()
            if self._writes % WRITES_BETWEEN_CHECKS == 0:
                forget_misleading_statistics(self.writer, deadline)
            self._writes += 1
            if begin:
                self.writer.begin(deadline)
        except BaseException:
            self.writer.release()
            raise

    def _check_no_deadlock(self) -> None:
        if self._transaction_thread == threading.get_ident():
            self.lifecycle.check_open()
            raise self_deadlock("thread")

    def finish(self, op: Op[Any], step: Any, deadline: Deadline) -> Any:
        """Runs the rest of an operation. The caller holds the writer."""
        writer, atomic = self.writer, False
        while type(step) is not Done:
            if step is ATOMIC:
                atomic = True
                if not writer.in_transaction:
                    writer.begin(deadline)
                step = advance(op)
            elif (kind := step.query.kind) == "locks" and not atomic:
                raise needs_atomic(step)
            elif kind == "inserts":
                step = advance(op, writer.execute(step.bind, deadline, insert_one))
            else:
                step = advance(op, writer.execute(step.bind, deadline))
        return step

    def run_borrowed(self, op: Op[T], connection: object) -> T:
        self.check_before_borrowing()
        return run_borrowed(op, connection)

    def check_before_borrowing(self) -> None:
        try:
            self.check_open()
        except FAILURES as error:
            raise self.explain(error) from error

    def begin(self) -> "SqliteTransaction":
        self._check_no_deadlock()
        transaction = self.open_transaction(self.file.deadline())
        self._transaction_thread = threading.get_ident()
        return transaction

    def open_transaction(self, deadline: Deadline) -> "SqliteTransaction":
        try:
            self._acquire_writer(deadline, begin=True)
        except FAILURES as error:
            raise self.explain(error) from error
        self.in_transaction = True
        return SqliteTransaction(self)

    def close_transaction(self) -> None:
        self._transaction_thread = None
        self.in_transaction = False
        self.writer.release()

    def check_open(self) -> None:
        """Looks at the file itself, so that no write is acknowledged after it was deleted or replaced."""
        self.lifecycle.check_open()
        self.file.check_identity()

    def explain(self, error: BaseException) -> AlkstoreError:
        if isinstance(error, DatabaseGone):
            self.lifecycle.close(str(error))
        reason = self.lifecycle.closed_because
        return translate(error) if reason is None else Closed(reason)

    def close(self) -> None:
        for connection in self.connections:
            connection.close()


class SqliteTransaction:
    def __init__(self, runner: SqliteRunner) -> None:
        self._runner = runner
        self._process = os.getpid()
        self._one_call_at_a_time = threading.Lock()

    def run(self, op: Op[T]) -> T:
        runner = self._runner
        try:
            with self._one_call_at_a_time:
                self._connection()
                result: T = runner.finish(op, advance(op), runner.file.deadline()).value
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
                    runner.close_transaction()
        except FAILURES as error:
            raise runner.explain(error) from error

    def _connection(self) -> sqlite3.Connection:
        self._runner.check_open()
        connection = self._runner.writer.connection
        if connection is None or not connection.in_transaction:
            raise DatabaseError("your SQL ended the transaction; leave COMMIT and ROLLBACK to the with block")
        return connection
