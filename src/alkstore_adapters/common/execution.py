"""An operation as a script: plain SQL requests, its transaction's included, for any connection to play."""

from collections.abc import Awaitable, Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from alkstore_adapters.common.catalog import Statement, Style
from alkstore_domain.ports.runner import ATOMIC, EngineStep, Op
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")

# Arguments of `None` mark a command that is neither prepared nor searched for placeholders.
Request: TypeAlias = tuple[str, Sequence[Any] | None]
Script: TypeAlias = Generator[Request, Any, T]
Execute: TypeAlias = Callable[[str, Sequence[Any] | None], Any]
AsyncExecute: TypeAlias = Callable[[str, Sequence[Any] | None], Awaitable[Any]]

# A step that is answered with the caller's driver connection, or with `None` on one of our own.
WHICH_CONNECTION: Final = EngineStep()


class Brackets(NamedTuple):
    """The commands that make several statements atomic on some connection."""

    begin: Sequence[str] = ()
    commit: Sequence[str] = ()
    rollback: Sequence[str] = ()


ALREADY_ATOMIC = Brackets()
SAVEPOINT = Brackets(
    begin=["SAVEPOINT __alkstore"],
    commit=["RELEASE SAVEPOINT __alkstore"],
    rollback=["ROLLBACK TO SAVEPOINT __alkstore", "RELEASE SAVEPOINT __alkstore"],
)


def script(op: Op[T], style: Style, brackets: Brackets, hints: set[Topic], borrowed: object = None) -> Script[T]:
    """The topics that the operation wants woken are added to `hints`. `borrowed` is the caller's connection."""
    begun = False
    reply = None
    try:
        while True:
            try:
                step = op.send(reply)
            except StopIteration as finished:
                result: T = finished.value
                break
            reply = None
            if type(step) is Statement:
                reply = yield step.bind(style)
            elif isinstance(step, Topic):
                hints.add(step)
            elif step is WHICH_CONNECTION:
                reply = borrowed
            elif step is ATOMIC and not begun:
                begun = True
                yield from commands(brackets.begin)
        if begun:
            yield from commands(brackets.commit)
    except GeneratorExit:
        raise
    except BaseException:
        if begun:
            with suppress(Exception):  # the first error is the one that explains
                yield from commands(brackets.rollback)
        raise
    return result


def commands(texts: Sequence[str]) -> Script[None]:
    for text in texts:
        yield text, None


def play(requests: Script[T], execute: Execute) -> T:
    try:
        request = next(requests)
        while True:
            try:
                reply = execute(*request)
            except BaseException as error:
                request = requests.throw(error)
            else:
                request = requests.send(reply)
    except StopIteration as finished:
        result: T = finished.value
        return result


async def aplay(requests: Script[T], execute: AsyncExecute) -> T:
    try:
        request = next(requests)
        while True:
            try:
                reply = await execute(*request)
            except BaseException as error:
                request = requests.throw(error)
            else:
                request = requests.send(reply)
    except StopIteration as finished:
        result: T = finished.value
        return result
