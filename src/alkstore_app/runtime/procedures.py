"""A flow is a call that spans several operations, or waits between them.

Like an operation it is a generator, written once. It yields operations, each answered with its result, and the
requests below. Whatever a step raises is raised inside the flow.
"""

import logging
import time
from collections.abc import Callable, Collection, Generator
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from alkstore_app.runtime.events import StopEvent
from alkstore_domain.errors import DatabaseError, is_transient
from alkstore_domain.polling import PollBackoff
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic, Wakeups
from alkstore_domain.units import SECOND, Micros

T = TypeVar("T")

log = logging.getLogger("alkstore")

_CHECK_STOP_S = 0.05


class Subscribe(NamedTuple):
    """From now until the flow ends, these topics cut its sleeps short. Answered with the first poll interval."""

    topics: Collection[Topic]
    source: Wakeups | None = None  # the engine's, unless given


class Sleep(NamedTuple):
    """Answered with `None` if it ran its time, else with whether the hint named one of the flow's topics."""

    seconds: float
    switch: StopEvent | None = None  # setting it ends the sleep


class Call(NamedTuple):
    """Call the user's function. The async shell also awaits what it returns."""

    function: Callable[[], object]


class Undo(NamedTuple):
    """Run this operation if that is possible, although the call is being cancelled."""

    op: Op[Any]


Procedure: TypeAlias = Generator[Op[Any] | Subscribe | Sleep | Call | Undo, Any, T]


class Stop(Protocol):
    """A `threading.Event`, an `asyncio.Event`, or anything like them."""

    def is_set(self) -> bool: ...


class NotYet(NamedTuple):
    """A look found nothing. `due_in` is when time alone may change that. If `held_back`, there is work waiting."""

    due_in: Micros | None = None
    held_back: bool = False


def wait_for(
    look: Callable[[bool], Op[T | NotYet]],
    topics: Collection[Topic],
    timeout_s: float,
    *,
    hopeful: bool = False,
    stop: Stop | None = None,
) -> Procedure[T | None]:
    """Look until there is something, through any outage. `look` is told whether there is reason to expect it."""
    deadline = time.monotonic() + timeout_s
    pace = eager = None
    in_outage = False
    while stop is None or not stop.is_set():
        try:
            found: T | NotYet = yield look(hopeful)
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
        if pace is None:
            # Look once more after subscribing, or a commit between the look and the sleep would be missed.
            pace = eager = PollBackoff((yield Subscribe(topics)))
            hopeful = False
            continue
        seconds, pace = pace.next(None if found.due_in is None else found.due_in / SECOND)
        hopeful = yield from sleep(min(seconds, left), stop)
        if hopeful:
            pace = eager
    return None


def undo_if_interrupted(flow: Procedure[T], undo: Callable[[], Op[Any]]) -> Procedure[T]:
    """For a flow that takes something. After a cancel or Ctrl-C, its caller would never learn that it had."""
    try:
        return (yield from flow)
    except (Exception, GeneratorExit):
        raise
    except BaseException:
        yield Undo(undo())
        raise


def persist(write: Callable[[], Op[T]], stop: Stop | None = None) -> Procedure[T | None]:
    """Repeat a guarded write through an outage. Once `stop` is set, it gets one last try."""
    written = yield from wait_for(lambda _: write(), (), float("inf"), stop=stop)
    return (yield write()) if written is None and stop is not None and stop.is_set() else written


def then_wake(op: Op[T], topic: Topic) -> Op[T]:
    changed = yield from op
    if changed:
        yield topic
    return changed


def sleep(seconds: float, stop: Stop | None) -> Procedure[bool]:
    """Returns whether a hint named one of the flow's topics."""
    if stop is None or isinstance(stop, StopEvent):
        return bool((yield Sleep(seconds, stop)))
    until = time.monotonic() + seconds
    while not stop.is_set() and (left := until - time.monotonic()) > 0:
        if (rung := (yield Sleep(min(left, _CHECK_STOP_S)))) is not None:
            return bool(rung)
    return False
