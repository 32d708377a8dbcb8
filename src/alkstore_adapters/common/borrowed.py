"""Recognises the caller's connection, and executes statements through SQLAlchemy or Django. Neither is imported here.

Statements go through the ORM's own execute: a write on the driver's connection under it can be lost at commit.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from alkstore_adapters.common.execution import Request, SqlProgram
from alkstore_adapters.common.queries import Style
from alkstore_domain.errors import DatabaseError, Disconnected, InvalidArgument
from alkstore_domain.ports.runner import drive

T = TypeVar("T")

SAME_DATABASE = "it must be on the database that the store was opened on"
_STYLES: dict[str, Style] = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric_dollar": "$n"}


class OrmConnection(NamedTuple):
    style: Style
    execute: Callable[[Request], Any]
    autocommit: bool
    driver_connection: Any
    is_two_phase: bool = False


def is_instance(value: object, module: str, name: str) -> bool:
    """If the user has not imported the module, nothing can be an instance of its class."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, getattr(loaded, name, ()))


def unusable(connection: object, store: str, driver: str) -> InvalidArgument:
    kind = type(connection)
    return InvalidArgument(
        f"tx= is a {kind.__module__}.{kind.__qualname__}, which {store} cannot use;"
        f" give one of its own transactions, or a connection from {driver}."
        " A sync connection needs the sync API (open, enqueue), and an async one the async API (aopen, aenqueue)"
    )


def is_sync_orm(connection: object) -> bool:
    return _is_django(connection) or any(
        is_instance(connection, *name)
        for name in (("sqlalchemy.orm", "Session"), ("sqlalchemy.orm", "scoped_session"), ("sqlalchemy", "Connection"))
    )


def is_async_orm(connection: object) -> bool:
    """Django's connection serves both APIs."""
    names = ("AsyncSession", "async_scoped_session", "AsyncConnection")
    return _is_django(connection) or any(is_instance(connection, "sqlalchemy.ext.asyncio", name) for name in names)


def run_through_orm(
    connection: Any,
    vendor: str,
    make_program: Callable[[OrmConnection], SqlProgram[T]],
    translate: Callable[[BaseException], DatabaseError],
) -> T:
    """`translate` is given the driver's error, not the ORM's wrapper. That error also becomes the `__cause__`."""
    if _is_django(connection):
        adapt, orm_error = _django, sys.modules["django.db"].Error
    else:
        adapt, orm_error = _sqlalchemy, sys.modules["sqlalchemy.exc"].SQLAlchemyError
    try:
        orm = adapt(connection, vendor)
        return drive(make_program(orm), orm.execute)
    except Exception as error:
        if isinstance(error, orm_error):
            cause = getattr(error, "orig", None) or error.__cause__ or error
        elif _is_from_asyncpg(error):
            cause = error
        else:
            raise
        failure = translate(cause)
        if getattr(error, "connection_invalidated", False) and not isinstance(failure, Disconnected):
            failure = Disconnected(f"the connection given as tx= was lost ({cause}), and its transaction with it")
        raise failure from cause


def _is_from_asyncpg(error: Exception) -> bool:
    """SQLAlchemy does not wrap what asyncpg raises while it connects, nor the errors of its socket."""
    asyncpg = sys.modules.get("asyncpg")
    return asyncpg is not None and isinstance(
        error, OSError | asyncpg.PostgresError | asyncpg.InterfaceError | asyncpg.InternalClientError
    )


async def run_sync(connection: Any, run: Callable[[Any], T]) -> T:
    """Each ORM has a way to run sync code without blocking the loop: Django a thread, and SQLAlchemy a greenlet."""
    if _is_django(connection):
        on_its_thread: T = await sys.modules["asgiref.sync"].sync_to_async(run)(connection)
        return on_its_thread
    if is_instance(connection, "sqlalchemy.ext.asyncio", "async_scoped_session"):
        connection = connection()
    result: T = await connection.run_sync(run)
    return result


def _is_django(connection: object) -> bool:
    return is_instance(connection, "django.utils.connection", "ConnectionProxy") or is_instance(
        connection, "django.db.backends.base.base", "BaseDatabaseWrapper"
    )


def _sqlalchemy(given: Any, vendor: str) -> OrmConnection:
    is_connection = is_instance(given, "sqlalchemy", "Connection")
    dialect = given.dialect if is_connection else _bind_of(given).dialect
    _check_vendor(dialect.name, vendor)
    # The sync proxy of an async connection works only in a greenlet: in `run_sync`, or in an event listener.
    if dialect.is_async and sys.modules["greenlet"].getcurrent().parent is None:
        raise InvalidArgument("tx= is on an async engine; pass its AsyncSession or AsyncConnection to the async API")
    if dialect.paramstyle not in _STYLES:
        raise InvalidArgument(f"tx= uses the paramstyle {dialect.paramstyle!r}; leave it at the driver's default")
    connection = given if is_connection else given.connection()
    pooled = connection.connection
    autocommit = vendor == "postgresql" and pooled.dbapi_connection.autocommit
    is_two_phase = is_instance(connection.get_transaction(), "sqlalchemy", "TwoPhaseTransaction")
    execute = partial(_on_sqlalchemy, connection)
    return OrmConnection(_STYLES[dialect.paramstyle], execute, autocommit, pooled.driver_connection, is_two_phase)


def _bind_of(session: Any) -> Any:
    try:
        return session.get_bind()
    except sys.modules["sqlalchemy.exc"].UnboundExecutionError as error:
        raise InvalidArgument(
            "tx= is a session with no single database; pass session.connection(bind_arguments=...) instead"
        ) from error


def _on_sqlalchemy(connection: Any, request: Request) -> Any:
    sql, arguments = request
    result = connection.exec_driver_sql(sql, None if arguments is None else tuple(arguments))
    return list(map(tuple, result)) if result.returns_rows else result.rowcount


def _django(given: Any, vendor: str) -> OrmConnection:
    _check_vendor(given.vendor, vendor)
    autocommit = given.get_autocommit()  # which also connects
    return OrmConnection("%s", partial(_on_django, given), autocommit, given.connection)


def _on_django(connection: Any, request: Request) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(*request)
        return cursor.rowcount if cursor.description is None else cursor.fetchall()


def _check_vendor(found: str, wanted: str) -> None:
    if found != wanted:
        raise InvalidArgument(f"tx= is a connection to {found}, but the store is on {wanted}")
