"""Operations, and the runners that execute them.

An operation is a generator, so its logic is written once for sync and asyncio. It yields steps:

- an engine's statement, which is answered with its rows;
- `ATOMIC`, after which the rest of the operation is one transaction;
- a `Topic`, whose waiters are woken once the operation's writes are committed.
"""

from collections.abc import Generator
from typing import Any, Final, Protocol, TypeAlias, TypeVar

T = TypeVar("T")

Op: TypeAlias = Generator[object, Any, T]
Rows: TypeAlias = list[tuple[Any, ...]]

ATOMIC: Final = object()


class Session(Protocol):
    """An open transaction on one of the store's own connections."""

    def run(self, op: Op[T]) -> T: ...
    def execute(self, sql: str, params: Any) -> Rows: ...
    def end(self, *, commit: bool) -> None: ...


class Runner(Protocol):
    def run(self, op: Op[T]) -> T: ...

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> T:
        """Like `run`, but gives up on a server that says nothing for this long."""

    def run_borrowed(self, op: Op[T], connection: object) -> T: ...
    def begin(self) -> Session: ...
    def close(self) -> None: ...


class AsyncSession(Protocol):
    async def run(self, op: Op[T]) -> T: ...
    async def execute(self, sql: str, params: Any) -> Rows: ...
    async def end(self, *, commit: bool) -> None: ...


class AsyncRunner(Protocol):
    """A cancelled call has stopped using the database by the time it raises."""

    async def run(self, op: Op[T]) -> T: ...
    async def run_borrowed(self, op: Op[T], connection: object) -> T: ...
    async def begin(self) -> AsyncSession: ...
    def close(self) -> None: ...
