"""`store.transaction()`: the user's SQL and our writes, committed together or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar

from alkstore_domain.errors import AlkstoreError, Busy, DatabaseError, InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.runner import AsyncSession, Op, Rows, Session

if TYPE_CHECKING:
    from alkstore_app.runtime.runtime import AsyncRuntime, Runtime

T = TypeVar("T")
S = TypeVar("S", Session, AsyncSession)

Params: TypeAlias = Sequence[Any] | Mapping[str, Any] | None


class _Lifecycle(Generic[S]):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: set[object] = set()
        self._session: S | None = None
        self._entered = False
        self._doomed_by: BaseException | None = None

    def _enter(self) -> None:
        if self._entered:
            raise InvalidArgument("a transaction is entered once; call store.transaction() again")
        self._entered = True

    @contextmanager
    def _statement(self, engine: Engine | None = None) -> Iterator[S]:
        """A failure dooms the transaction. Postgres insists on that, so SQLite does the same."""
        if self._session is None:
            raise InvalidArgument("this transaction is not open; use it inside its with block")
        if engine is not None and engine.identity.name != self._engine.identity.name:
            raise InvalidArgument("tx= is a transaction on another database")
        self._check_not_doomed()
        self._running.add(call := object())
        try:
            yield self._session
        except BaseException as error:
            self._doomed_by = error
            raise
        finally:
            self._running.remove(call)

    def _leave(self) -> S:
        session, self._session = self._session, None
        assert session is not None
        if self._running:
            self._doomed_by = self._doomed_by or DatabaseError("it was still running when the block ended")
        return session

    def _check_not_doomed(self) -> None:
        cause = self._doomed_by
        if cause is not None:
            kind = Busy if isinstance(cause, Busy) else DatabaseError
            raise kind(
                f"the transaction is rolled back, because a statement in it failed ({cause}); begin a new one"
            ) from (cause.__cause__ or cause)


class Transaction(_Lifecycle[Session]):
    """Commits at the end of its `with` block, and rolls back on any exception. Pass it as `tx=`."""

    def __init__(self, runtime: "Runtime") -> None:
        super().__init__(runtime.engine)
        self._runtime = runtime

    def __enter__(self) -> Self:
        self._enter()
        self._session = self._runtime.runner.begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        session = self._leave()
        if kind is None and self._doomed_by is None:
            session.end(commit=True)
            return
        with suppress(AlkstoreError):  # a connection that cannot roll back is closed, which does
            session.end(commit=False)
        if kind is None:
            self._check_not_doomed()

    def execute(self, sql: str, params: Params = None) -> Rows:
        """Run your own SQL, with the driver's placeholders: `?` on SQLite, `%s` on Postgres."""
        with self._statement() as session:
            return session.execute(sql, params)

    def _run(self, op: Op[T], engine: Engine) -> T:
        with self._statement(engine) as session:
            return session.run(op)


class AsyncTransaction(_Lifecycle[AsyncSession]):
    """`Transaction`, for `async with`."""

    def __init__(self, runtime: "AsyncRuntime") -> None:
        super().__init__(runtime.engine)
        self._runtime = runtime

    async def __aenter__(self) -> Self:
        self._enter()
        if not self._runtime.is_open:
            await self._runtime.open()
        self._session = await self._runtime.runner.begin()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        session = self._leave()
        if kind is None and self._doomed_by is None:
            await session.end(commit=True)
            return
        with suppress(AlkstoreError):
            await session.end(commit=False)
        if kind is None:
            self._check_not_doomed()

    async def execute(self, sql: str, params: Params = None) -> Rows:
        with self._statement() as session:
            return await session.execute(sql, params)

    async def _run(self, op: Op[T], engine: Engine) -> T:
        with self._statement(engine) as session:
            return await session.run(op)
