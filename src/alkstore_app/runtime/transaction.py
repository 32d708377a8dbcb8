"""`store.transaction()`: the user's SQL and our writes, committed together or not at all."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Generic, Self, TypeAlias, TypeVar

from alkstore_domain.errors import AlkstoreError, Busy, DatabaseError, InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.runner import AsyncOpenTransaction, Op, OpenTransaction, Rows

T = TypeVar("T")
S = TypeVar("S", OpenTransaction, AsyncOpenTransaction)

Params: TypeAlias = Sequence[Any] | Mapping[str, Any] | None


class _BaseTransaction(Generic[S]):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: set[object] = set()
        self._open: S | None = None
        self._entered = False
        self._aborted_by: BaseException | None = None

    def _enter(self) -> None:
        if self._entered:
            raise InvalidArgument("a transaction is entered once; call store.transaction() again")
        self._entered = True

    @contextmanager
    def _statement(self, engine: Engine | None = None) -> Iterator[S]:
        """A failure aborts the transaction. Postgres insists on that, so SQLite does the same."""
        if self._open is None:
            raise InvalidArgument("this transaction is not open; use it inside its with block")
        if engine is not None and engine.identity.name != self._engine.identity.name:
            raise InvalidArgument("tx= is a transaction on another database")
        self._check_not_aborted()
        self._running.add(call := object())
        try:
            yield self._open
        except BaseException as error:
            self._aborted_by = error
            raise
        finally:
            self._running.remove(call)

    def _leave(self) -> S:
        transaction, self._open = self._open, None
        assert transaction is not None
        if self._running:
            self._aborted_by = self._aborted_by or DatabaseError("it was still running when the block ended")
        return transaction

    def _check_not_aborted(self) -> None:
        cause = self._aborted_by
        if cause is not None:
            kind = Busy if isinstance(cause, Busy) else DatabaseError
            raise kind(
                f"the transaction is rolled back, because a statement in it failed ({cause}); begin a new one"
            ) from (cause.__cause__ or cause)


class Transaction(_BaseTransaction[OpenTransaction]):
    """Commits at the end of its `with` block, and rolls back on any exception. Pass it as `tx=`."""

    def __init__(self, engine: Engine, begin: Callable[[], OpenTransaction]) -> None:
        super().__init__(engine)
        self._begin = begin

    def __enter__(self) -> Self:
        self._enter()
        self._open = self._begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        transaction = self._leave()
        if kind is None and self._aborted_by is None:
            transaction.end(commit=True)
            return
        with suppress(AlkstoreError):  # if this fails the connection is closed, which rolls back too
            transaction.end(commit=False)
        if kind is None:
            self._check_not_aborted()

    def execute(self, sql: str, params: Params = None) -> Rows:
        """Run your own SQL, and return its rows. Placeholders are the driver's: `?` on SQLite, `%s` on Postgres."""
        with self._statement() as transaction:
            return transaction.execute(sql, params)


class AsyncTransaction(_BaseTransaction[AsyncOpenTransaction]):
    """`Transaction`, for `async with`."""

    def __init__(self, engine: Engine, begin: Callable[[], Awaitable[AsyncOpenTransaction]]) -> None:
        super().__init__(engine)
        self._begin = begin

    async def __aenter__(self) -> Self:
        self._enter()
        self._open = await self._begin()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        transaction = self._leave()
        if kind is None and self._aborted_by is None:
            await transaction.end(commit=True)
            return
        with suppress(AlkstoreError):
            await transaction.end(commit=False)
        if kind is None:
            self._check_not_aborted()

    async def execute(self, sql: str, params: Params = None) -> Rows:
        """Run your own SQL, and return its rows."""
        with self._statement() as transaction:
            return await transaction.execute(sql, params)


def run_in(tx: Transaction, op: Op[T], engine: Engine) -> T:
    with tx._statement(engine) as transaction:  # noqa: SLF001
        return transaction.run(op)


async def arun_in(tx: AsyncTransaction, op: Op[T], engine: Engine) -> T:
    with tx._statement(engine) as transaction:  # noqa: SLF001
        return await transaction.run(op)
