"""Delivering an outbox's messages, on the caller's own thread or task."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import frozen

from alkstore_app.execution.attempt import BaseAttempt, JobAttempt
from alkstore_app.execution.executor import STOPPED, run_inline
from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.loggers import log
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.services.jobs.queue import QueueService
from alkstore_app.services.maintenance import MAINTAIN_EVERY_S, maintain
from alkstore_domain.errors import DatabaseError, is_transient
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import HandlerResult


class _Delivery(JobAttempt):
    def __init__(self, row: JobRow, renewer: Renewer, deliver: Callable[[JobRow], object]) -> None:
        super().__init__(row, renewer)
        self._deliver = deliver

    def prepare(self) -> partial[Any]:
        return partial(self._deliver, self.row)

    def lease_lost(self) -> None:
        """The task that runs `deliver` is the caller's, so it is not ours to cancel."""

    def decide(self, ended: HandlerResult, draw: float) -> Transition:
        job = self.row
        if isinstance(ended.error, Exception):
            log.warning(
                "outbox %r: attempt %d at message %d failed: %r",
                job.queue,
                job.attempts,
                job.id,
                ended.error,
                exc_info=ended.error,
            )
        elif ended.error is not None:  # a cancel or Ctrl-C, which is meant for the caller
            raise ended.error
        return outcomes.for_delivery(job, ended, draw)

    def report(self, ended: HandlerResult, transition: Transition, *, held: bool) -> None:
        if ended.kind == "invalid":
            log.error("outbox %r: message %d is dead: the database refused its outcome", self.row.queue, self.row.id)


@frozen
class OutboxRelay:
    _queue: QueueService[Any]
    _renewer: Renewer
    _deliver: Callable[[JobRow], object]
    _invoke: Callable[[BaseAttempt], object]

    def deliver_next(self, timeout_s: float = 0, stop: Stop | None = None, *, once: bool = True) -> Procedure[bool]:
        jobs = yield from self._queue.claim(1, None, timeout_s, stop)
        for job in jobs:
            attempt = _Delivery(job, self._renewer, self._deliver)
            yield from run_inline(self._queue.ports, attempt, self._invoke, STOPPED if once else stop)
        return bool(jobs)

    def run(self, stop: Stop | None) -> Procedure[None]:
        maintain_at = 0.0
        while stop is None or not stop.is_set():
            try:
                if time.monotonic() >= maintain_at:
                    maintain_at = time.monotonic() + MAINTAIN_EVERY_S
                    yield from maintain(self._queue.ports)
                yield from self.deliver_next(maintain_at - time.monotonic(), stop, once=False)
            except DatabaseError as error:
                if not is_transient(error):
                    raise
                log.warning("outbox %r is waiting for the database: %s", self._queue.name, error)
