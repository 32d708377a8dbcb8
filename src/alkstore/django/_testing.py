"""The engine under Django's test runners. It has no connections of its own, and runs everything on Django's.

So it sees what a `TestCase` has not committed, works in memory, and cannot reach the real database.
"""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NoReturn, TypeAlias, TypeVar

from asgiref.sync import sync_to_async
from django.db import transaction

from alkstore._open import find_engine
from alkstore.django import _settings
from alkstore_adapters.common.waiters import Lifecycle, WaiterRegistry
from alkstore_adapters.sqlite import borrowed
from alkstore_adapters.sqlite.engine import SqliteEngine
from alkstore_domain.errors import Closed, InvalidArgument
from alkstore_domain.ports.notifications import Subscriber
from alkstore_domain.ports.runner import Op, Rows
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.settings import Settings

T = TypeVar("T")
RunBorrowed: TypeAlias = Callable[[Op[Any], object], Any]


def is_testing() -> bool:
    """Whether `setup_test_environment()` is in effect, as under `manage.py test` and pytest-django.

    Django has no public way to ask. This is the record by which that function refuses a second call.
    """
    utils = sys.modules.get("django.test.utils")
    return utils is not None and hasattr(utils._TestState, "saved_data")  # noqa: SLF001


class TestEngine:
    __test__ = False  # or pytest would collect it

    def __init__(self, settings: Settings) -> None:
        self._run_borrowed: RunBorrowed
        if _settings.connection().vendor == "sqlite":
            self.ports, self._run_borrowed = (
                SqliteEngine(_settings.database_url(), settings).ports,
                borrowed.run_borrowed,
            )
        else:
            unopened = find_engine(_settings.database_url(), settings)
            self.ports, self._run_borrowed = unopened.ports, unopened.runner().run_borrowed
        self._lifecycle = Lifecycle()
        self.check_open = self._lifecycle.check_open
        self.raise_if_closed = self._lifecycle.raise_if_closed
        self.wakeups = self.subscriptions = _Polling(self._lifecycle)

    @property
    def identity(self) -> DatabaseIdentity:
        connection = _settings.connection()
        name = str(connection.settings_dict["NAME"])
        if connection.vendor == "postgresql":
            return DatabaseIdentity(f"postgres:{name}")
        return DatabaseIdentity(":memory:" if connection.is_in_memory_db() else os.path.realpath(name))

    def open(self) -> None:
        """There is nothing to connect: the test runner has made the database, and migrated it."""

    def runner(self) -> "_Runner":
        return _Runner(self._lifecycle, self._run_borrowed)

    def async_runner(self) -> "_AsyncRunner":
        return _AsyncRunner(self.runner())

    def close(self) -> None:
        self._lifecycle.close()


class _Polling(WaiterRegistry):
    first_poll_s = 0.01
    names_topics = False

    def connect(self, subscriber: Subscriber) -> NoReturn:
        raise InvalidArgument(
            "under Django's test runner the app has no connection to listen on;"
            " in a TransactionTestCase, listen on a store from alkstore.open()"
        )


class _Runner:
    def __init__(self, lifecycle: Lifecycle, run_borrowed: RunBorrowed) -> None:
        self._lifecycle = lifecycle
        self._run_borrowed = run_borrowed

    def run(self, op: Op[T]) -> T:
        return self.run_borrowed(op, _settings.connection())

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> NoReturn:
        """Only the renewer calls this, and `Closed` stops it: its thread cannot see the test's transaction."""
        raise Closed("leases are not renewed under Django's test runner")

    def run_borrowed(self, op: Op[T], connection: object) -> T:
        self._lifecycle.check_open()
        result: T = self._run_borrowed(op, connection)
        return result

    def begin(self) -> "_Atomic":
        return _Atomic(self)

    def close(self) -> None:
        """The connection is Django's to close."""


class _Atomic:
    """`store.transaction()`, as an `atomic` block."""

    def __init__(self, runner: _Runner) -> None:
        self._runner = runner
        self._block = ExitStack()
        self._block.enter_context(transaction.atomic(_settings.alias()))

    def run(self, op: Op[T]) -> T:
        return self._runner.run(op)

    def execute(self, sql: str, params: Any) -> Rows:
        with _settings.connection().cursor() as cursor:
            cursor.execute(sql, params)
            return [] if cursor.description is None else list(cursor.fetchall())

    def end(self, *, commit: bool) -> None:
        with self._block:
            if not commit:
                transaction.set_rollback(True, _settings.alias())


class _AsyncRunner:
    def __init__(self, runner: _Runner) -> None:
        self._runner = runner

    async def run(self, op: Op[T]) -> T:
        return await self.run_borrowed(op, _settings.connection())

    async def run_borrowed(self, op: Op[T], connection: object) -> T:
        return await sync_to_async(lambda: self._runner.run_borrowed(op, connection))()

    async def begin(self) -> "_AsyncAtomic":
        return _AsyncAtomic(await sync_to_async(self._runner.begin)())

    def close(self) -> None:
        """The connection is Django's to close."""


class _AsyncAtomic:
    def __init__(self, atomic: _Atomic) -> None:
        self._atomic = atomic

    async def run(self, op: Op[T]) -> T:
        return await sync_to_async(lambda: self._atomic.run(op))()

    async def execute(self, sql: str, params: Any) -> Rows:
        return await sync_to_async(self._atomic.execute)(sql, params)

    async def end(self, *, commit: bool) -> None:
        await sync_to_async(self._atomic.end)(commit=commit)
