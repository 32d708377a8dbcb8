"""`open` and `aopen`: from a URL to a store on the right engine."""

import asyncio
import os
from functools import partial
from typing import Unpack

from alkstore._extras import needing
from alkstore_adapters.sqlite.engine import SqliteEngine
from alkstore_app.shells import AsyncShell, Shell
from alkstore_app.stores import AsyncStore, Store
from alkstore_app.tasks.stores import Url
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.results import accepted
from alkstore_domain.settings import OpenOpts, Settings, check_settings
from alkstore_domain.urls import PostgresUrl, SqlitePath, locate


def open(url: Url, **options: Unpack[OpenOpts]) -> Store:
    """Open a SQLite file (a path, or `sqlite:///path`) or a Postgres database (`postgresql://…`).

    `url` may be a function. It is called again whenever Postgres refuses a login, so that a password can rotate.
    """
    settings = accepted(check_settings(**options))
    engine = find_engine(url, settings)
    engine.open()
    return Store(Shell(engine, settings))


async def aopen(url: Url, **options: Unpack[OpenOpts]) -> AsyncStore:
    """`open`, for asyncio."""
    settings = accepted(check_settings(**options))
    # On a thread, because a function may fetch its URL over the network.
    shell = AsyncShell(await asyncio.to_thread(find_engine, url, settings), settings)
    await shell.open()
    return AsyncStore(shell)


def find_engine(url: Url, settings: Settings) -> Engine:
    place = _locate(url)
    if isinstance(place, SqlitePath):
        return SqliteEngine(place.path, settings)
    listen_at = None if settings.listen_url is None else accepted(locate(settings.listen_url))
    if isinstance(listen_at, SqlitePath):
        raise InvalidArgument("listen_url must be a postgresql:// URL")
    with needing("postgres", "a Postgres URL"):
        from alkstore_adapters.postgres.engine import PostgresEngine
    current_url = partial(_current_postgres_url, url) if callable(url) else None
    return PostgresEngine(place.url, listen_at.url if listen_at else None, settings, current_url=current_url)


def _locate(url: Url) -> SqlitePath | PostgresUrl:
    given = url() if callable(url) else url
    return accepted(locate(os.fspath(given) if isinstance(given, os.PathLike) else given))


def _current_postgres_url(url: Url) -> str:
    if isinstance(place := _locate(url), SqlitePath):
        raise InvalidArgument("the URL function returned a SQLite path, but the store is open on Postgres")
    return place.url
