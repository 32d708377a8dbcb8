"""Turns an operation into a program: the SQL to send, with its BEGIN and COMMIT, for `drive` and any driver."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from alkstore_adapters.common.queries import Statement, Style
from alkstore_domain.ports.runner import ATOMIC, EngineStep, Op, wrong_step
from alkstore_domain.ports.wakeups import Topic

T = TypeVar("T")

# SQL and its arguments. If the arguments are `None`, the SQL is neither prepared nor searched for placeholders.
Request: TypeAlias = tuple[str, Sequence[Any] | None]
SqlProgram: TypeAlias = Generator[Request, Any, T]

# A step that is answered with the caller's driver connection, or with `None` on one of our own.
WHICH_CONNECTION: Final = EngineStep()
# The first step of an operation that cannot run inside a transaction.
NO_TRANSACTION: Final = EngineStep()


class TxCommands(NamedTuple):
    """The commands that make several statements atomic. With `always`, operations without `ATOMIC` get them too."""

    begin: Sequence[str] = ()
    commit: Sequence[str] = ()
    rollback: Sequence[str] = ()
    always: bool = False


ALREADY_ATOMIC = TxCommands()


def needs_atomic(statement: Statement) -> AssertionError:
    return AssertionError(f"the statement {statement.query.name} takes locks, so its operation must yield ATOMIC first")


def program(op: Op[T], style: Style, tx: TxCommands, topics: set[Topic], borrowed: object = None) -> SqlProgram[T]:
    """The topics that the operation yields are added to `topics`. `borrowed` is the caller's connection."""
    atomic, begun, always, reply = False, False, tx.always, None
    try:
        while True:
            try:
                step = op.send(reply)
            except StopIteration as finished:
                result: T = finished.value
                break
            reply = None
            if type(step) is Statement:
                if not atomic and step.query.kind == "locks":
                    raise needs_atomic(step)
                if always and not begun:
                    begun = True
                    yield from commands(tx.begin)
                reply = yield step.bind(style)
            elif type(step) is Topic:
                topics.add(step)
            elif step is ATOMIC:
                atomic = True
                if not begun:
                    begun = True
                    yield from commands(tx.begin)
            elif step is WHICH_CONNECTION:
                reply = borrowed
            elif step is NO_TRANSACTION:
                always = False
            else:
                raise wrong_step(step)
        if begun:
            yield from commands(tx.commit)
    except BaseException as error:
        if begun and not isinstance(error, GeneratorExit):
            with suppress(Exception):  # the caller needs the first error, and not the rollback's
                yield from commands(tx.rollback)
        raise
    return result


def commands(texts: Sequence[str]) -> SqlProgram[None]:
    for text in texts:
        yield text, None
