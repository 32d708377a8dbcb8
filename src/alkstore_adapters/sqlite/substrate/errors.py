"""The substrate's own errors. Those of `sqlite3` pass through it unchanged."""

import sqlite3


class SubstrateError(Exception):
    pass


class UnsupportedDatabase(SubstrateError):
    """The SQLite library or the file cannot be used."""


class LockTimeout(SubstrateError):
    """A lock did not come free in time."""


class DatabaseGone(SubstrateError):
    """The file is no longer the one that was opened, or its connections are closed for good."""


def is_busy(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", None)
    return code is not None and code & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
