"""Our own statements, sent through psycopg's libpq layer.

A cursor adapts each parameter by its type and keeps state that we never read, which doubles the client's share of a
short statement. Our parameters are only text, integers and booleans, and the SQL gives their types.
"""

import itertools
from collections.abc import Generator, Sequence
from typing import Any

from psycopg import BaseConnection, errors
from psycopg.adapt import Transformer
from psycopg.generators import execute
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

_TUPLES_OK, _FATAL_ERROR = int(ExecStatus.TUPLES_OK), int(ExecStatus.FATAL_ERROR)


class Wire:
    def __init__(self, connection: BaseConnection[Any], *, prepare: bool) -> None:
        self._pgconn = connection.pgconn
        self._loader = Transformer()
        self._prepare = prepare
        self._prepared: dict[str, bytes] = {}
        self._numbers = itertools.count()

    def exchange(self, sql: str, arguments: Sequence[Any] | None) -> Generator[Any, Any, Any]:
        """For the connection's `wait`. Returns the rows or, if there are none, how many were changed."""
        pgconn = self._pgconn
        if arguments is None:
            pgconn.send_query(sql.encode())
        else:
            values = [None if value is None else str(value).encode() for value in arguments]
            if self._prepare:
                pgconn.send_query_prepared(self._prepared.get(sql) or (yield from self._prepared_as(sql)), values)
            else:
                pgconn.send_query_params(sql.encode(), values)
        result = self._last((yield from execute(pgconn)))
        if result.status != _TUPLES_OK:
            return result.command_tuples
        self._loader.set_pgresult(result)
        rows = self._loader.load_rows(0, result.ntuples, tuple)
        self._loader.set_pgresult(None)  # or an idle connection would keep it
        return rows

    def _prepared_as(self, sql: str) -> Generator[Any, Any, bytes]:
        name = b"alkstore_%d" % next(self._numbers)
        self._pgconn.send_prepare(name, sql.encode())
        self._last((yield from execute(self._pgconn)))
        self._prepared[sql] = name
        return name

    def _last(self, results: list[PGresult]) -> PGresult:
        for result in results:
            if result.status == _FATAL_ERROR:
                error = errors.error_from_result(result)
                if isinstance(error, errors.InvalidSqlStatementName):  # the user's SQL deallocated them
                    self._prepared.clear()
                raise error if error.sqlstate else errors.OperationalError(str(error))  # libpq's own: the line broke
        return results[-1]
