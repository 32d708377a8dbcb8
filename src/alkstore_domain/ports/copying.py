"""A whole store as tables of rows, for copying it (ADR 37)."""

from collections.abc import Generator, Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from alkstore_domain.ports.runner import Op

T = TypeVar("T")

Row: TypeAlias = Sequence[Any]
Side: TypeAlias = Literal["source", "target"]


class Tables(Protocol):
    """One connection. Every engine shows the same tables and columns, whatever else it keeps.

    These calls do their own I/O, because an operation returns all of its rows at once, and has only one database.
    """

    @property
    def library_revision(self) -> int: ...

    def identity(self) -> Hashable:
        """Equal for two connections to one store, by whatever path or address."""

    def revision(self) -> int:
        """0 if the store has no tables."""

    def begin_reading(self) -> None:
        """Begin a transaction that sees one snapshot, and cannot write."""

    def begin_writing(self) -> None:
        """Begin a transaction that keeps every other writer out."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """What was not committed is rolled back."""

    def run(self, op: Op[T]) -> T:
        """Run an operation that only reads."""

    def columns(self) -> dict[str, list[str]]:
        """The names of each table's columns."""

    def counts(self) -> dict[str, int]:
        """How many rows each table has."""

    def counters(self) -> dict[str, int]:
        """For each table that numbers its rows, the highest number that it has given out."""

    def set_counters(self, counters: Mapping[str, int]) -> None: ...

    def rows(self, table: str, columns: Sequence[str]) -> Generator[Row]:
        """One at a time, in any order."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...

    def delete_all(self, table: str) -> None: ...
