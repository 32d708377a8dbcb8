"""One run of a handler: for a task's job, an outbox's message or a consumer's event."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from alkstore_app.execution.tracing import Tracer
from alkstore_app.runtime import entropy
from alkstore_app.runtime.deferred import asyncio
from alkstore_app.runtime.renewer import Leaseholder, Renewer
from alkstore_app.services.jobs.complete import complete
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.worker.outcomes import HandlerResult

Hook: TypeAlias = Callable[[], AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]
# It is given a job that has ended, and the exception that it died of.
EndHook: TypeAlias = Callable[[Job[Any], BaseException | None], object]

RETURNED_NOTHING = HandlerResult("returned")


class BaseAttempt(ABC):
    is_async = False
    around: Sequence[Hook] = ()
    meta: str | None = None
    time_limit_s: float | None = None
    deadline = math.inf
    # When the handler was called, on the monotonic clock, and for how long it ran.
    called_at = 0.0
    run_s = 0.0
    # Whether the handler has acked in a transaction of its own.
    acked = False
    # The task that an async handler is running in.
    asyncio_task: "asyncio.Task[Any] | None" = None
    stop_requested = False
    stop_observed = False

    @abstractmethod
    def prepare(self) -> partial[Any] | HandlerResult:
        """The call to make, or the reason why there is none."""

    @abstractmethod
    def ack(self, ports: Ports, result: object) -> Op[bool]: ...

    def job(self) -> Job[Any] | None:
        return None

    def returned(self, value: object) -> HandlerResult:
        return RETURNED_NOTHING

    def request_stop(self) -> None:
        """Any thread may call it."""
        if not self.stop_requested:
            self.stop_requested = True
            if (task := self.asyncio_task) is not None:
                task.get_loop().call_soon_threadsafe(self.cancel, task)

    def cancel(self, task: "asyncio.Task[Any]") -> None:
        self.stop_observed = True
        task.cancel()

    def lease_lost(self) -> None:
        if not self.acked:  # after its own ack, the claim is meant to be gone
            self.request_stop()

    def is_overdue(self) -> bool:
        return self.time_limit_s is not None and time.monotonic() >= self.deadline

    def ended(self, value: object, error: BaseException | None) -> HandlerResult:
        if self.is_overdue():
            return HandlerResult("timed out")
        # A handler that saw the request to stop may have returned early. One that never saw it has finished its work.
        if self.stop_observed:
            return HandlerResult("interrupted")
        return self.returned(value) if error is None else HandlerResult("raised", error=error)


class JobAttempt(BaseAttempt, Leaseholder):
    """An attempt at a claimed job. Its lease is renewed from now until `stop_renewing`."""

    name = "?"
    # The job's task, if this worker has it. Only those are counted, since payloads may hold any number of other names.
    known_task: str | None = None
    on_end: EndHook | None = None
    tracer: Tracer | None = None
    around_later_hooks: Sequence[Hook] = ()

    def __init__(self, row: JobRow, renewer: Renewer) -> None:
        self.row, self.meta = row, row.meta
        self.claim_key = row.claim_key
        self._renewer = renewer
        renewer.keep(self, row)

    @abstractmethod
    def decide(self, ended: HandlerResult, draw: float) -> Transition: ...

    @abstractmethod
    def report(self, ended: HandlerResult, transition: Transition, *, held: bool) -> None:
        """Called once the transition is written, or the claim is found lost."""

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        return complete(ports, transitions.ack(self.row))

    def completion(self, ended: HandlerResult) -> "Completion":
        try:
            transition = self.decide(ended, 0.0 if ended.kind == "returned" else entropy.draw())
        except Exception as error:  # deciding reads the user's exception, whose attributes can do anything
            transition = transitions.fail(self.row, error)
        return Completion(self, ended, transition)

    def set_progress(self, text: str) -> None:
        self.row = self.row._replace(progress=text)  # so the transition writes the last value
        self._renewer.publish_progress(self.row)

    def stop_renewing(self) -> None:
        self._renewer.drop(self)


class Completion(NamedTuple):
    """An attempt whose handler has ended, and whose transition is to be written."""

    attempt: JobAttempt
    ended: HandlerResult
    transition: Transition

    def as_written(self, transition: Transition) -> "Completion":
        """`write_or_fail` may have written another transition, and then the handler's result is not the cause."""
        return self if transition is self.transition else Completion(self.attempt, HandlerResult("invalid"), transition)

    def finish(self, *, held: bool) -> None:
        self.attempt.stop_renewing()
        self.attempt.report(self.ended, self.transition, held=held)
