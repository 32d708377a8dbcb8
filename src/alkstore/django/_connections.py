"""Django's connections around one call of a handler. They are treated as a request's are."""

from contextlib import AsyncExitStack

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections

from alkstore.django import _settings
from alkstore.django._testing import is_testing


class ConnectionsOfHandler:
    """An `around` hook, in a sync and an async form."""

    _savepoint: str | None = None

    def __enter__(self) -> None:
        if not is_testing():
            close_old_connections()
        elif (connection := _settings.connection()).in_atomic_block:
            self._savepoint = connection.savepoint()

    def __exit__(self, *_: object) -> None:
        if not is_testing():
            close_old_connections()
        elif self._savepoint is not None:
            self._mend_test_transaction(self._savepoint)

    async def __aenter__(self) -> None:
        self._stack = AsyncExitStack()
        if is_testing():
            await sync_to_async(self.__enter__)()
            self._stack.push_async_callback(sync_to_async(self.__exit__))
        else:
            # An async handler's queries run on a thread. This gives it one of its own, which ends with the handler.
            await self._stack.enter_async_context(ThreadSensitiveContext())
            self._stack.push_async_callback(sync_to_async(connections.close_all))

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @staticmethod
    def _mend_test_transaction(savepoint: str) -> None:
        """A handler's failed query breaks a `TestCase`'s transaction, in which the failure has yet to be recorded."""
        connection = _settings.connection()
        if connection.needs_rollback or not connection.is_usable():
            connection.set_rollback(False)
            connection.savepoint_rollback(savepoint)
        connection.savepoint_commit(savepoint)
