"""The one place that calls a handler. Whatever is raised, by the user's code or by ours, becomes a `HandlerResult`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from alkstore_app.execution.attempt import BaseAttempt, Completion, JobAttempt
from alkstore_app.execution.bridge import Interruptible, aentered
from alkstore_app.runtime.events import Stop, StopEvent
from alkstore_app.runtime.outage import retry_transient
from alkstore_app.runtime.procedures import Call, Procedure, undo_if_interrupted
from alkstore_app.services.jobs.complete import complete, write_or_fail
from alkstore_domain.jobs import transitions
from alkstore_domain.ports.engine import Ports
from alkstore_domain.worker.outcomes import HandlerResult

Started: TypeAlias = Callable[[BaseAttempt], object]

STOPPED = StopEvent()
STOPPED.set()


def execute(
    attempt: BaseAttempt, call: Callable[[partial[Any]], object], started: Started | None = None
) -> HandlerResult:
    """Run a sync handler on this thread, through `call`."""
    handler = _prepare(attempt, started)
    if isinstance(handler, HandlerResult):
        return handler
    try:
        value = call(handler)
    except BaseException as error:
        return _ended(attempt, None, error)
    return _ended(attempt, value, None)


async def aexecute(attempt: BaseAttempt, started: Started | None = None) -> HandlerResult:
    """Run an async handler. A time limit or a request to stop cancels the current task."""
    handler = _prepare(attempt, started)
    if isinstance(handler, HandlerResult):
        return handler
    value = None
    try:
        with Interruptible(attempt) as should_start:
            if should_start and not attempt.around:
                value = await handler()
            elif should_start:
                async with aentered(attempt.around):
                    value = await handler()
    except BaseException as error:
        return _ended(attempt, None, error)
    return _ended(attempt, value, None)


def run_inline(
    ports: Ports, attempt: JobAttempt, invoke: Callable[[BaseAttempt], object], stop: Stop | None = STOPPED
) -> Procedure[tuple[Completion, bool]]:
    """One attempt from its call to its write, for `drain` and the outbox. A worker writes in batches instead.

    `invoke` is `execute` or `aexecute`. The write is repeated through an outage, until `stop` is set. The bool
    says whether the claim was still held.
    """

    def call() -> Procedure[Completion]:
        return attempt.completion((yield Call(partial(invoke, attempt))))

    write = partial(complete, ports)
    try:
        completion = yield from undo_if_interrupted(call(), lambda: write(transitions.unclaim(attempt.row)))
        writing = retry_transient(
            f"queue {attempt.row.queue!r}", partial(write_or_fail, write, completion.transition), stop
        )
        transition, held = yield from undo_if_interrupted(writing, partial(write, completion.transition))
    finally:
        attempt.stop_renewing()
    completion = completion.as_written(transition)
    completion.finish(held=held)
    return completion, held


def _prepare(attempt: BaseAttempt, started: Started | None) -> partial[Any] | HandlerResult:
    try:
        handler = attempt.prepare()
        attempt.called_at = time.monotonic()
        if attempt.time_limit_s is not None:
            attempt.deadline = attempt.called_at + attempt.time_limit_s
            if started is not None:
                started(attempt)
    except BaseException as error:
        return HandlerResult("invalid", error=error)
    return handler


def _ended(attempt: BaseAttempt, value: object, raised: BaseException | None) -> HandlerResult:
    attempt.run_s = time.monotonic() - attempt.called_at
    try:
        return attempt.ended(value, raised)
    except BaseException as error:
        return HandlerResult("invalid", error=error)
