"""Translates the errors of `sqlite3` and of the substrate into alkstore's."""

import sqlite3

from alkstore_adapters.common.borrowed import SAME_DATABASE
from alkstore_adapters.sqlite.substrate.errors import LockTimeout, SubstrateError, is_busy
from alkstore_domain.errors import Busy, DatabaseError, OutOfResources

FAILURES = (sqlite3.Error, SubstrateError, OSError)
_NO_RESOURCES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOMEM)


def translate(error: BaseException) -> DatabaseError:
    if is_busy(error) or isinstance(error, LockTimeout):
        return Busy(
            f"{error} for longer than busy_timeout_s, and nothing was written;"
            " if the open transaction is your own, pass it as tx=. Otherwise try again, and keep transactions short"
        )
    is_out_of_resources = isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_RESOURCES
    return (OutOfResources if is_out_of_resources else DatabaseError)(f"SQLite failed: {error}")


def translate_borrowed(error: BaseException) -> DatabaseError:
    if is_busy(error):
        return Busy(
            "another connection holds the write lock, or has written since your transaction first read, and"
            " nothing was written; retry the whole transaction. To wait for the lock instead, start it with"
            ' BEGIN IMMEDIATE (sqlite3: isolation_level="IMMEDIATE"; Django: "transaction_mode": "IMMEDIATE";'
            ' SQLAlchemy: emit it from a "begin" event)'
        )
    if str(error).startswith("no such table: __alkstore"):
        return DatabaseError(f"tx= is a connection to a database without alkstore's tables ({error}); {SAME_DATABASE}")
    return DatabaseError(f"SQLite failed on the connection given as tx=: {error}")
