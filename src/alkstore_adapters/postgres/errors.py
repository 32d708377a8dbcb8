"""From a driver's errors to the contract's."""

import psycopg

from alkstore_domain.errors import Busy, DatabaseError, Disconnected, Duplicate

_BUSY = {
    "55P03": "a lock did not come free in time",
    "40001": "the transaction could not be serialised",
    "40P01": "the transaction was in a deadlock",
}
_UNIQUE_VIOLATION = "23505"
# Connection failures, shutdowns, and the end of a transaction that sat idle.
_LOST = ("08", "57P", "25P03")


def translate(error: BaseException) -> DatabaseError:
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if state in _BUSY:
        return Busy(f"{_BUSY[state]}, and nothing was written; retry the whole transaction")
    if state == _UNIQUE_VIOLATION:
        return Duplicate(f"Postgres failed: {str(error).strip()}")
    if state.startswith(_LOST) if state else isinstance(error, psycopg.OperationalError):
        return Disconnected(
            f"the connection to Postgres was lost ({first_line(error)});"
            " if a commit was under way, check whether it happened before you repeat it"
        )
    return DatabaseError(f"Postgres failed: {str(error).strip()}")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
