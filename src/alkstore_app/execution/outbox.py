"""Delivering an outbox's messages."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from alkstore_app.runtime import entropy
from alkstore_app.runtime.events import StopEvent
from alkstore_app.runtime.outage import OutageBackoff
from alkstore_app.runtime.procedures import Call, Procedure, Stop, log, sleep, undo_if_interrupted
from alkstore_app.runtime.renewer import Renewer
from alkstore_app.services.jobs.complete import settle, write_or_fail
from alkstore_app.services.jobs.queue import QueueService
from alkstore_app.services.maintenance import MAINTAIN_EVERY_S, maintain
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import DatabaseError, is_transient
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.transitions import Transition

_STOPPED = StopEvent()
_STOPPED.set()


class OutboxRelay:
    def __init__(self, queue: QueueService[Any], renewer: Renewer, deliver: Callable[[JobRow], object]) -> None:
        self._queue = queue
        self._renewer = renewer
        self._deliver = deliver

    def deliver_next(self) -> Procedure[bool]:
        for job in (yield from self._queue.claim(self._queue.plan(1, None), 0)):
            yield from self._handle(job, _STOPPED)
            return True
        return False

    def run(self, stop: Stop | None) -> Procedure[None]:
        queue, maintain_at = self._queue, 0.0
        while stop is None or not stop.is_set():
            try:
                if time.monotonic() >= maintain_at:
                    maintain_at = time.monotonic() + MAINTAIN_EVERY_S
                    yield from maintain(queue.ports)
                for job in (yield from queue.claim(queue.plan(1, None), maintain_at - time.monotonic(), stop)):
                    yield from self._handle(job, stop)
            except DatabaseError as error:
                if not is_transient(error):
                    raise
                log.warning("outbox %r is waiting for the database: %s", queue.name, error)

    def _handle(self, job: JobRow, stop: Stop | None) -> Procedure[None]:
        ports = self._queue.ports
        kept = self._renewer.keep(job)
        try:
            give_back = partial(settle, ports, unwrap(transitions.give_back(job)))
            outcome = yield from undo_if_interrupted(self._attempt(job), give_back)
            yield from undo_if_interrupted(self._record(outcome, stop), partial(settle, ports, outcome))
        finally:
            self._renewer.drop(kept)

    def _attempt(self, job: JobRow) -> Procedure[Transition]:
        try:
            yield Call(partial(self._deliver, job))
        except Exception as error:
            log.warning("outbox %r: attempt %d at message %d failed: %r", job.queue, job.attempts, job.id, error)
            return unwrap(transitions.retry(job, error, None, entropy.draw()))
        return unwrap(transitions.ack(job))

    def _record(self, outcome: Transition, stop: Stop | None) -> Procedure[None]:
        """The write is repeated through an outage. Once `stop` is set, it gets one last try."""
        outage = OutageBackoff(f"outbox {outcome.job.queue!r}")
        while True:
            try:
                written, _ = yield from write_or_fail(partial(settle, self._queue.ports), outcome)
                break
            except DatabaseError as error:
                if not is_transient(error) or (stop is not None and stop.is_set()):
                    raise
                yield from sleep(outage.failed(error), stop)
        if written is not outcome:
            log.error(
                "outbox %r: message %d is dead: the database refused its outcome", written.job.queue, written.job.id
            )
