"""Operations, and the runners that execute them.

An operation is a generator, so that its logic is written once for sync and asyncio. It calls another operation with
`yield from`, and yields only these steps:

- an `EngineStep`, such as a statement, which is answered with its rows;
- `ATOMIC`, after which the rest of the outermost operation is one transaction;
- a `Topic`, whose waiters are woken once the operation's writes are committed.
"""

from collections.abc import Awaitable, Callable, Generator
from enum import Enum
from types import GeneratorType
from typing import Any, Final, Protocol, TypeAlias, TypeVar

from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")
S = TypeVar("S")


class EngineStep:
    """A request that an adapter both makes and answers."""

    __slots__ = ()


class Atomic(Enum):
    ATOMIC = "atomic"


ATOMIC: Final = Atomic.ATOMIC

Step: TypeAlias = EngineStep | Atomic | Topic
Op: TypeAlias = Generator[Step, Any, T]
Rows: TypeAlias = list[tuple[Any, ...]]


def wrong_step(step: object) -> TypeError:
    advice = "; an operation calls another with `yield from`" if isinstance(step, GeneratorType) else ""
    return TypeError(f"{step!r} is not a step that can be yielded here{advice}")


def drive(steps: Generator[S, Any, T], answer: Callable[[S], object]) -> T:
    """Run a generator to its end. What `answer` returns or raises for a step is sent or thrown back in."""
    try:
        step = next(steps)
        while True:
            try:
                reply = answer(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as finished:
        result: T = finished.value
        return result


async def adrive(steps: Generator[S, Any, T], answer: Callable[[S], Awaitable[object]]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                reply = await answer(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as finished:
        result: T = finished.value
        return result


class OpenTransaction(Protocol):
    """A transaction on one of the store's own connections."""

    def run(self, op: Op[T]) -> T: ...
    def execute(self, sql: str, params: Any) -> Rows: ...
    def end(self, *, commit: bool) -> None: ...


class Runner(Protocol):
    def run(self, op: Op[T]) -> T: ...

    def run_urgently(self, op: Op[T], silence_limit_s: float) -> T:
        """Like `run`, but gives up on a server that sends nothing for this long."""

    def run_borrowed(self, op: Op[T], connection: object) -> T:
        """On the caller's own connection, as given in `tx=`."""

    def begin(self) -> OpenTransaction: ...
    def close(self) -> None: ...


class AsyncOpenTransaction(Protocol):
    async def run(self, op: Op[T]) -> T: ...
    async def execute(self, sql: str, params: Any) -> Rows: ...
    async def end(self, *, commit: bool) -> None: ...


class AsyncRunner(Protocol):
    """A cancelled call has stopped using the database by the time it raises."""

    async def run(self, op: Op[T]) -> T: ...
    async def run_borrowed(self, op: Op[T], connection: object) -> T: ...
    async def begin(self) -> AsyncOpenTransaction: ...
    def close(self) -> None: ...
