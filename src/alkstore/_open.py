"""`open` and `aopen`: from a URL to a store on the right engine."""

import os
from functools import partial
from typing import Unpack

from attrs import evolve

from alkstore._extras import needing
from alkstore_adapters.sqlite.engine import SqliteEngine
from alkstore_app.api.store import AsyncStore, Store, runtime_of
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.loggers import log
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime
from alkstore_app.tasks.provider import Url, url_text
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import Closed, InvalidArgument
from alkstore_domain.ports.engine import CopyableEngine
from alkstore_domain.store.settings import OpenOpts, Settings, check_settings
from alkstore_domain.store.urls import PostgresUrl, SqlitePath, locate


def open(url: Url, **options: Unpack[OpenOpts]) -> Store:
    """Open a SQLite file (a path, or `sqlite:///path`) or a Postgres database (`postgresql://…`).

    `url` may be a function. It is called again whenever Postgres refuses a login, so that a password can rotate.
    """
    settings = unwrap(check_settings(**options))
    engine = find_engine(url, settings)
    engine.open()
    return Store(Runtime(engine, settings))


async def aopen(url: Url, **options: Unpack[OpenOpts]) -> AsyncStore:
    """`open`, for asyncio."""
    settings = unwrap(check_settings(**options))
    # On a thread, because a function may fetch its URL over the network.
    runtime = AsyncRuntime(await asyncio.to_thread(find_engine, url, settings), settings)
    await runtime.open()
    return AsyncStore(runtime)


def reopen(store: Store) -> Store:
    """A new store on the SQLite file that `store` has lost. It creates nothing, so it fails until the file is back."""
    runtime = runtime_of(store)
    if not isinstance(runtime.engine, SqliteEngine):
        raise Closed("the store is closed")
    settings = evolve(runtime.settings, migrate=False)
    engine = SqliteEngine(runtime.engine.path, settings)
    engine.open()
    return Store(Runtime(engine, settings))


def find_engine(url: Url, settings: Settings) -> CopyableEngine:
    place = _locate(url)
    if isinstance(place, SqlitePath):
        return SqliteEngine(_choose_file(place), settings)
    listen_at = None if settings.listen_url is None else unwrap(locate(settings.listen_url))
    if isinstance(listen_at, SqlitePath):
        raise InvalidArgument("listen_url must be a postgresql:// URL")
    with needing("postgres", "a Postgres URL"):
        from alkstore_adapters.postgres.engine import PostgresEngine
    current_url = partial(_current_postgres_url, url) if callable(url) else None
    return PostgresEngine(place.url, listen_at.url if listen_at else None, settings, current_url=current_url)


def _locate(url: Url) -> SqlitePath | PostgresUrl:
    return unwrap(locate(url_text(url() if callable(url) else url)))


def _choose_file(place: SqlitePath) -> str:
    """A file at the path as written, before percent-decoding, may hold jobs from 1.0, so it is preferred."""
    path, literal = place.path, place.literal
    if path != literal and os.path.exists(literal):
        if os.path.exists(path):
            log.warning("the URL names both %r and %r. Opening the first; pass a plain path to choose", literal, path)
        return literal
    folder, literal_folder = os.path.dirname(path), os.path.dirname(literal)
    return literal if os.path.isdir(literal_folder) and not os.path.isdir(folder) else path


def _current_postgres_url(url: Url) -> str:
    if isinstance(place := _locate(url), SqlitePath):
        raise InvalidArgument("the URL function returned a SQLite path, but the store is open on Postgres")
    return place.url
