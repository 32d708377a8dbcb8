"""A procedure is a call that commits more than once, or waits.

Like an operation it is a generator, written once for sync and asyncio. It yields whole operations, with a plain
`yield`, and the requests below. Whatever a step raises is raised inside the procedure.
"""

import math
import time
from collections.abc import Callable, Collection, Container, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from alkstore_app.runtime.events import Stop, StopEvent
from alkstore_app.runtime.loggers import log
from alkstore_domain.errors import DatabaseError, is_transient
from alkstore_domain.polling import PollBackoff
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic, Wakeups
from alkstore_domain.units import SECOND, Micros

T = TypeVar("T")

_CHECK_STOP_S = 0.05


class Subscribe(NamedTuple):
    """Until the procedure ends, these topics cut its sleeps short. Answered with the first poll interval."""

    topics: Collection[Topic]
    source: Wakeups | None = None  # the engine's, unless given


class Sleep(NamedTuple):
    """Answered with `None` if nothing woke it, else with whether the wake-up matched one of the topics."""

    seconds: float
    stop: StopEvent | None = None


class Call(NamedTuple):
    """Call the function. The async runtime also awaits what it returns."""

    function: Callable[[], object]


class Undo(NamedTuple):
    """Run this operation if that is possible, although the call is being cancelled."""

    op: Op[Any]


# Writes what it can of a batch, and returns the positions of those items.
BatchWrite: TypeAlias = Callable[[Ports, Sequence[Any]], Op[Container[int]]]


class JoinBatch(NamedTuple):
    """Write this item in one commit with other tasks' items. Answered with whether that was done.

    If not, the procedure writes the item by itself, which must be safe to repeat. Only the async runtime has batches.
    """

    write: BatchWrite
    item: object


Request: TypeAlias = Op[Any] | Subscribe | Sleep | Call | Undo | JoinBatch
Procedure: TypeAlias = Generator[Request, Any, T]


class NotYet(NamedTuple):
    """A poll found nothing. `due_in` is when time alone may change that. If `blocked`, work is due but held back."""

    due_in: Micros | None = None
    blocked: bool = False


def wait_for(
    poll: Callable[[bool], Op[T | NotYet]],
    topics: Collection[Topic],
    timeout_s: float = math.inf,
    *,
    expect_work: bool = False,
    stop: Stop | None = None,
) -> Procedure[T | None]:
    """Poll until there is something, through any outage. `poll` is told whether there is reason to expect it."""
    deadline = time.monotonic() + timeout_s
    backoff = first_backoff = None
    in_outage = False
    while stop is None or not stop.is_set():
        try:
            found: T | NotYet = yield poll(expect_work)
            in_outage = False
        except DatabaseError as error:
            if not is_transient(error) or time.monotonic() >= deadline:
                raise
            if not in_outage:
                log.warning("waiting for the database: %s", error)
            found, in_outage = NotYet(0), True
        if not isinstance(found, NotYet):
            return found
        left = deadline - time.monotonic()
        if left <= 0:
            break
        if backoff is None:
            # Poll once more after subscribing, or a commit between the poll and the sleep would be missed.
            backoff = first_backoff = PollBackoff((yield Subscribe(topics)))
            expect_work = False
            continue
        seconds, backoff = backoff.next(None if found.due_in is None else found.due_in / SECOND)
        expect_work = yield from sleep(min(seconds, left), stop)
        if expect_work:
            backoff = first_backoff
    return None


def undo_if_interrupted(procedure: Procedure[T], undo: Callable[[], Op[Any]]) -> Procedure[T]:
    """For a procedure that takes a job or a lock. After a cancel or Ctrl-C, its caller would never learn of it."""
    try:
        return (yield from procedure)
    except (Exception, GeneratorExit):
        raise
    except BaseException:
        yield Undo(undo())
        raise


def then_wake(op: Op[T], topic: Topic) -> Op[T]:
    changed = yield from op
    if changed:
        yield topic
    return changed


def sleep(seconds: float, stop: Stop | None) -> Procedure[bool]:
    """Returns whether a wake-up matched one of the procedure's topics."""
    if stop is None or isinstance(stop, StopEvent):
        return bool((yield Sleep(seconds, stop)))
    until = time.monotonic() + seconds
    while not stop.is_set() and (left := until - time.monotonic()) > 0:
        if (matched := (yield Sleep(min(left, _CHECK_STOP_S)))) is not None:
            return bool(matched)
    return False
