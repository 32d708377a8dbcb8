"""An app's stores, opened at first use: one that blocks, and one for each event loop."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias, runtime_checkable

from alkstore_app.api.store import AsyncStore, Store, runtime_of
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.store.settings import OpenOpts, Settings, check_settings


@runtime_checkable
class SqlAlchemyUrl(Protocol):
    def render_as_string(self, hide_password: bool = ...) -> str: ...


FixedUrl: TypeAlias = str | os.PathLike[str] | SqlAlchemyUrl
Url: TypeAlias = FixedUrl | Callable[[], FixedUrl]
UrlSource: TypeAlias = Url | None
FindEngine: TypeAlias = Callable[[Url, Settings], Engine]


class StoreProvider:
    def __init__(self, find_engine: FindEngine, url: UrlSource, options: OpenOpts, *, overrides: bool = False) -> None:
        self._overrides = overrides
        self.settings = unwrap(check_settings(**options))
        self._find_engine = find_engine
        self._url = url
        self._blocking: Store | None = None
        self._by_loop: dict[asyncio.AbstractEventLoop, AsyncStore] = {}
        self._publishing = threading.Lock()

    def open_runtime(self) -> Runtime:
        """A new runtime, with connections of its own."""
        engine = self._engine()
        engine.open()
        return Runtime(engine, self.settings, overrides=self._overrides)

    def store(self) -> Store:
        if (store := self._blocking) is None:
            opened = Store(self.open_runtime())
            with self._publishing:
                store = self._blocking = self._blocking or opened
            if store is not opened:  # another thread came first
                opened.close()
        return store

    def async_store(self) -> AsyncStore:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise InvalidArgument("app.astore needs a running event loop; outside one, use app.store") from None
        if (store := self._by_loop.get(loop)) is None:
            for ended in [other for other in self._by_loop.copy() if other.is_closed()]:
                self._by_loop.pop(ended, None)  # a dropped store closes itself
            runtime = AsyncRuntime(self._engine(), self.settings, overrides=self._overrides)
            store = self._by_loop[loop] = AsyncStore(runtime)
        return store

    def runtime(self) -> Runtime:
        return runtime_of(self.store())

    def async_runtime(self) -> AsyncRuntime:
        return runtime_of(self.async_store())

    def close(self) -> None:
        """The stores open again at the next use."""
        store, self._blocking = self._blocking, None
        if store is not None:
            store.close()
        while self._by_loop:
            runtime_of(self._by_loop.popitem()[1]).close_blocking()

    def url(self) -> str:
        return _resolve(self._url)

    def _engine(self) -> Engine:
        # An engine that held `self.url` would keep a dropped app's stores from closing.
        return self._find_engine(partial(_resolve, self._url) if callable(self._url) else self.url(), self.settings)


def _resolve(source: UrlSource) -> str:
    url = source() if callable(source) else source
    if url is None and not (url := os.environ.get("ALKSTORE_URL")):
        raise InvalidArgument("the app has no database; give App(url), or set $ALKSTORE_URL")
    return url_text(url)


def url_text(url: FixedUrl) -> str:
    if isinstance(url, SqlAlchemyUrl):
        place, mark, query = url.render_as_string(hide_password=False).partition("?")
        return place + mark + query.replace("+", "%20")  # libpq would read a plus
    return os.fspath(url) if isinstance(url, os.PathLike) else url
