"""What the engines share in showing a store as tables. The migrations name the tables; the catalogue, the columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from alkstore_adapters.common.queries import Queries, Style
from alkstore_domain.errors import DatabaseError
from alkstore_domain.ports.copying import Side
from alkstore_domain.ports.runner import Op, Rows, drive

T = TypeVar("T")


class SqlTables(ABC):
    _STYLE: ClassVar[Style]
    _FAILURES: ClassVar[tuple[type[Exception], ...]]
    # The tables, and the columns as `table.column`, that the other engine lacks.
    OWN: ClassVar[frozenset[str]]

    def __init__(self, sql: Queries, side: Side) -> None:
        self._sql = sql
        self._side = side
        self._tables = [table for table in sql.dialect.tables if table not in self.OWN]
        self.library_revision = len(sql.dialect.migrations)

    def revision(self) -> int:
        return int(self._execute(*self._sql["schema_revision"]().bind())[0][0]) if self._columns_of("meta") else 0

    def commit(self) -> None:
        self._execute("COMMIT")

    def run(self, op: Op[T]) -> T:
        def answer(statement: Any) -> Rows:
            return self._execute(*statement.bind(self._STYLE))

        return drive(op, answer)

    def columns(self) -> dict[str, list[str]]:
        return {
            table: [name for name in self._columns_of(table) if f"{table}.{name}" not in self.OWN]
            for table in self._tables
        }

    def counts(self) -> dict[str, int]:
        return {table: self._execute(f"SELECT count(*) FROM {self._relation(table)}")[0][0] for table in self._tables}

    def delete_all(self, table: str) -> None:
        self._execute(f"DELETE FROM {self._name(table)}")

    def _name(self, table: str) -> str:
        return self._sql.name_objects(f"{{@{table}}}")

    def _relation(self, table: str) -> str:
        """What to read the table's rows from."""
        return self._name(table)

    def _execute(self, sql: str, arguments: Sequence[Any] = ()) -> Rows:
        with self._translating():
            return self._send(sql, arguments)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except self._FAILURES as error:
            translated = self._translate(error)
            raise type(translated)(f"in the {self._side}, {translated}") from error

    @abstractmethod
    def _send(self, sql: str, arguments: Sequence[Any]) -> Rows: ...

    @abstractmethod
    def _translate(self, error: Exception) -> DatabaseError: ...

    @abstractmethod
    def _columns_of(self, table: str) -> list[str]:
        """Empty if there is no such table."""


def column_list(names: Iterable[str]) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)
