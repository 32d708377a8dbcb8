"""`open` and `aopen`: from a URL to a store on the right engine."""

import os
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
from alkstore_domain.urls import SqlitePath, locate


def open(url: Url, **options: Unpack[OpenOpts]) -> Store:
    """Open a SQLite file (a path, or `sqlite:///path`) or a Postgres database (`postgresql://…`)."""
    settings = accepted(check_settings(**options))
    engine = find_engine(url, settings)
    engine.open()
    return Store(Shell(engine, settings))


async def aopen(url: Url, **options: Unpack[OpenOpts]) -> AsyncStore:
    """`open`, for asyncio."""
    settings = accepted(check_settings(**options))
    shell = AsyncShell(find_engine(url, settings), settings)
    await shell.open()
    return AsyncStore(shell)


def find_engine(url: Url, settings: Settings) -> Engine:
    place = accepted(locate(os.fspath(url) if isinstance(url, os.PathLike) else url))
    if isinstance(place, SqlitePath):
        return SqliteEngine(place.path, settings)
    listen_at = None if settings.listen_url is None else accepted(locate(settings.listen_url))
    if isinstance(listen_at, SqlitePath):
        raise InvalidArgument("listen_url must be a postgresql:// URL")
    with needing("postgres", "a Postgres URL"):
        from alkstore_adapters.postgres.engine import PostgresEngine
    return PostgresEngine(place.url, listen_at.url if listen_at else None, settings)
