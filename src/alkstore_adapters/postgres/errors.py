"""Translates a driver's errors into alkstore's."""

import psycopg

from alkstore_adapters.common.borrowed import SAME_DATABASE, is_instance
from alkstore_domain.errors import Busy, DatabaseError, Disconnected, Duplicate, OutOfResources

_READ_ONLY = "25006"
_TRANSACTION_TIMEOUT = "25P04"
_BUSY = {
    "55P03": "a lock did not come free in time",
    "40001": "the transaction could not be serialised",
    "40P01": "the transaction was in a deadlock",
    "57014": "the statement was cancelled, by statement_timeout or by an administrator",
    _TRANSACTION_TIMEOUT: "the transaction ran past transaction_timeout",
    _READ_ONLY: "the database is read-only, or is a standby",
}
_UNIQUE_VIOLATION = "23505"
_UNDEFINED_TABLE = "42P01"
# Connection failures, shutdowns, and the end of a transaction that sat idle.
_LOST = ("08", "57P", "25P03")
# Insufficient resources, and failures of the server's operating system.
_OUT_OF_RESOURCES = ("53", "58")


def translate(error: BaseException) -> DatabaseError:
    state = _state(error)
    if state in _BUSY:
        return Busy(f"{_BUSY[state]}, and nothing was written; retry the whole transaction")
    if state == _UNIQUE_VIOLATION:
        return Duplicate(f"Postgres failed: {str(error).strip()}")
    if state.startswith(_LOST) if state else _is_connection_failure(error):
        return Disconnected(
            f"the connection to Postgres was lost ({first_line(error)});"
            " if a commit was under way, check whether it happened before you repeat it"
        )
    if state and state.startswith(_OUT_OF_RESOURCES):
        return OutOfResources(f"Postgres is out of resources, or its disk failed: {str(error).strip()}")
    if state is None and "has 0 placeholders" in str(error):
        return DatabaseError(f"Postgres failed: {error}; write its placeholders as %s, not ?")
    return DatabaseError(f"Postgres failed: {str(error).strip()}")


def translate_borrowed(error: BaseException) -> DatabaseError:
    """Our pool replaces a connection that is read-only or ended. A retry on the caller's would fail again."""
    state = _state(error)
    if state == _READ_ONLY:
        return DatabaseError(f"tx= is read-only ({first_line(error)}); give a transaction that writes to the primary")
    if state == _TRANSACTION_TIMEOUT:
        return Disconnected(f"{_BUSY[state]}, so Postgres rolled it back and closed the connection given as tx=")
    if state == _UNDEFINED_TABLE:
        return DatabaseError(
            f"tx= is a connection to a database without alkstore's tables ({first_line(error)}); {SAME_DATABASE}"
        )
    return translate(error)


def _is_connection_failure(error: BaseException) -> bool:
    """For an error that the server did not send. asyncpg passes on those of its socket."""
    return isinstance(error, psycopg.OperationalError | OSError) or any(
        is_instance(error, "psycopg2", name) for name in ("OperationalError", "InterfaceError")
    )


def _state(error: BaseException) -> str | None:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
