"""The project's one `App`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Unpack

from asgiref.sync import async_to_sync, sync_to_async

from alkstore._app import App
from alkstore._open import find_engine
from alkstore.django import _settings
from alkstore.django._connections import ConnectionsOfHandler
from alkstore.django._testing import TestEngine, is_testing
from alkstore_app.app import refuse_running_loop
from alkstore_app.tasks.provider import Url, UrlSource
from alkstore_domain.ports.engine import Engine
from alkstore_domain.store.settings import OpenOpts, Settings


class DjangoApp(App):
    """An `App` on a database of Django's. Its tasks' enqueues join Django's transaction."""

    def __init__(self, **options: Any) -> None:
        """Use `alkstore.django.app`, which is made from the `ALKSTORE` setting."""
        super().__init__(_settings.database_url, tx=_settings.connection, migrate=False, **options)
        self._registry.around = (ConnectionsOfHandler, *self._registry.around)
        self._registry.to_thread = _on_djangos_thread

    @staticmethod
    def _find_engine(url: Url, settings: Settings) -> Engine:
        if is_testing() and (url() if callable(url) else url) == _settings.database_url():
            return TestEngine(settings)
        return find_engine(url, settings)

    def override(self, url: UrlSource = None, **open_options: Unpack[OpenOpts]) -> AbstractContextManager[None]:  # type: ignore[override]
        """For tests: other options for the block, such as `clock=`. With no URL, the database stays Django's."""
        return super().override(url or _settings.database_url, **open_options)

    def drain(self, *, raise_errors: bool = True) -> int:
        """For tests: run each ready job, on this thread's connection. Returns how many ran."""
        refuse_running_loop("drain")
        # Under `async_to_sync`, the queries of async handlers come back to this thread, and so to its transaction.
        return async_to_sync(self.adrain)(raise_errors=raise_errors)


async def _on_djangos_thread(function: Callable[[], Any]) -> Any:
    return await sync_to_async(function)()


@cache
def get_app() -> DjangoApp:
    return DjangoApp(**_settings.app_options())
