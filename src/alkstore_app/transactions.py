"""`store.transaction()`: the user's SQL and our writes, committed together or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Generic, Self, TypeAlias, TypeVar

from alkstore_domain.errors import AlkstoreError, Busy, DatabaseError, InvalidArgument
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.running import AsyncRunner, AsyncSession, Op, Rows, Runner, Session

T = TypeVar("T")
S = TypeVar("S", Session, AsyncSession)

Params: TypeAlias = Sequence[Any] | Mapping[str, Any] | None


class _Lifecycle(Generic[S]):
    def __init__(self, engine: Engine) -> None:
        self._home = engine.home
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
        if engine is not None and engine.home != self._home:
            raise InvalidArgument("tx= is a transaction on another database")
        self._check_not_doomed()
        try:
            yield self._session
        except BaseException as error:
            self._doomed_by = error
            raise

    def _leave(self) -> S:
        session, self._session = self._session, None
        assert session is not None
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

    def __init__(self, engine: Engine, runner: Runner) -> None:
        super().__init__(engine)
        self._runner = runner

    def __enter__(self) -> Self:
        self._enter()
        self._session = self._runner.begin()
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

    def __init__(self, engine: Engine, runner: AsyncRunner) -> None:
        super().__init__(engine)
        self._runner = runner

    async def __aenter__(self) -> Self:
        self._enter()
        self._session = await self._runner.begin()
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
