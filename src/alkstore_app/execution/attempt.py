"""One call of a handler: for a task's job, or for a consumer's event."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from alkstore_app.runtime import entropy
from alkstore_app.services.jobs.complete import settle
from alkstore_app.tasks.definition import ConsumerDefinition
from alkstore_app.tasks.registry import Registry
from alkstore_domain import streams
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import AlkstoreError, ClaimLost, InvalidArgument
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.streams import StreamEvent
from alkstore_domain.values.codec import from_text
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult

running_attempt: ContextVar["Attempt"] = ContextVar("alkstore_attempt")

_RETURNED_NOTHING = HandlerResult("returned")


class Attempt(ABC):
    is_async = False
    time_limit_s: float | None = None
    deadline = math.inf
    acked = False
    # Set while an async handler runs. Any thread may call it.
    interrupt: Callable[[], object] | None = None
    told_to_stop = False
    knows_to_stop = False

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    @abstractmethod
    def prepare(self) -> partial[Any] | HandlerResult:
        """The call to make, or the reason why there is none."""

    @abstractmethod
    def returned(self, value: object) -> HandlerResult: ...

    @abstractmethod
    def ack(self, ports: Ports, result: object) -> Op[bool]: ...

    @abstractmethod
    def job(self) -> Job[Any] | None: ...

    def tell_to_stop(self) -> None:
        if not self.told_to_stop:
            self.told_to_stop = True
            if (interrupt := self.interrupt) is not None:
                interrupt()

    def lost(self) -> None:
        """After its own ack, a handler is meant to find the claim gone."""
        if not self.acked:
            self.tell_to_stop()

    def is_overdue(self) -> bool:
        return self.time_limit_s is not None and time.monotonic() >= self.deadline

    def end(self, value: object, error: BaseException | None) -> HandlerResult:
        if self.is_overdue():
            return HandlerResult("timed out")
        # One that never saw the request and returned has finished its work. One that saw it may not have.
        if self.knows_to_stop:
            return HandlerResult("stopped")
        return self.returned(value) if error is None else HandlerResult("raised", error=error)


class JobAttempt(Attempt):
    name = "?"
    _refusal = HandlerResult("unknown")

    def __init__(self, registry: Registry, row: JobRow) -> None:
        super().__init__(registry)
        self.row = row
        self.hold = row.hold
        self._task = None
        try:
            self.name, self._kwargs = unwrap(outcomes.open_envelope(from_text(row.payload)))
        except AlkstoreError as error:
            self._refusal = HandlerResult("unusable", error=error)
            return
        self._task = registry.find(self.name)
        if self._task is not None:
            self.is_async, self.time_limit_s = self._task.is_async, self._task.time_limit_s

    def prepare(self) -> partial[Any] | HandlerResult:
        if self._task is None:
            return self._refusal
        kwargs = self._task.decode_call(self.registry.stores.settings.converter, self._kwargs)
        return partial(self._task.function, **kwargs)

    def returned(self, value: object) -> HandlerResult:
        if value is None or self.row.done_retention == 0:
            return _RETURNED_NOTHING
        try:
            return HandlerResult("returned", self._encode(value))
        except AlkstoreError as error:
            return HandlerResult(
                "unusable", error=type(error)(f"the task ran, but its result cannot be stored: {error}")
            )

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        return settle(ports, unwrap(transitions.ack(self.row, None if result is None else self._encode(result))))

    def job(self) -> Job[Any]:
        return Job(self.row, self.registry.codec())

    def outcome(self, ending: HandlerResult) -> Transition:
        draw = 0.0 if ending.how == "returned" else entropy.draw()
        try:
            return unwrap(outcomes.conclude(self.row, self.name, ending, draw))
        except Exception as error:  # the ending holds the user's exception, whose attributes can be anything
            return unwrap(transitions.fail(self.row, error))

    def _encode(self, result: object) -> str:
        assert self._task is not None
        return self.registry.codec(self._task.result_type).encode(result)


class EventAttempt(Attempt):
    def __init__(self, registry: Registry, consumer: ConsumerDefinition, event: StreamEvent[Any], saved: int) -> None:
        super().__init__(registry)
        self.is_async = consumer.is_async
        self._call = partial(consumer.function, event)
        self._advance = unwrap(streams.save_offset(consumer.stream, consumer.name, event.offset, saved))

    def prepare(self) -> partial[Any]:
        return self._call

    def returned(self, value: object) -> HandlerResult:
        return _RETURNED_NOTHING

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        return ports.offsets.advance(self._advance)

    def job(self) -> None:
        return None


class CurrentJob:
    """What a handler can know and do about its own run."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def job(self) -> Job[Any] | None:
        """`None` in a consumer."""
        return self._attempt.job()

    @property
    def cancelled(self) -> bool:
        """Whether to give up: the job was cancelled, is over its time limit, was taken back, or is out of grace."""
        attempt = self._attempt
        attempt.knows_to_stop = attempt.told_to_stop
        return attempt.knows_to_stop or attempt.is_overdue()

    def ack(self, result: object = None, *, tx: object) -> None:
        """Finish the job, or save the consumer's offset, in your transaction: its effects happen exactly once.

        Raises `ClaimLost` if the work is no longer this handler's. Let that roll the transaction back.
        """
        runtime = self._attempt.registry.stores.blocking()._runtime
        self._check(runtime.run(self._ack(runtime.ports, result), tx))

    async def aack(self, result: object = None, *, tx: object) -> None:
        runtime = self._attempt.registry.stores.for_this_loop()._runtime
        self._check(await runtime.run(self._ack(runtime.ports, result), tx))

    def _ack(self, ports: Ports, result: object) -> Op[bool]:
        op = self._attempt.ack(ports, result)
        self._attempt.acked = True  # already, since with autocommit the claim is gone before we hear back
        return op

    def _check(self, held: bool) -> None:
        if not held:
            self._attempt.acked = False
            raise ClaimLost("this work was cancelled, taken back or already acked; roll the transaction back")


def current_job() -> CurrentJob:
    """For use inside a task or a consumer that a worker, or `app.drain()`, is running."""
    attempt = running_attempt.get(None)
    if attempt is None:
        raise InvalidArgument("current_job() works only in a handler that a worker or app.drain() is running")
    return CurrentJob(attempt)
