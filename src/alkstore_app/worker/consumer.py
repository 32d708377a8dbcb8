"""A consumer's events: in order, and one at a time across all workers, because they are handled under a lock."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from alkstore_app.execution.attempt import Attempt, EventAttempt
from alkstore_app.execution.log import log, summary
from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import Call, NotYet, Procedure, Stop, persist, wait_for
from alkstore_app.runtime.runtime import BaseRuntime
from alkstore_app.services.locks import LockService
from alkstore_app.services.streams import StreamService
from alkstore_app.tasks.definition import ConsumerDefinition
from alkstore_app.tasks.registry import Registry
from alkstore_domain import validation
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import SECOND, Micros
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import Fail, HandlerResult

_PAGE = 100


class Setback(NamedTuple):
    """The event after `saved` is to be tried again in `delay`."""

    saved: int
    delay: Micros
    ending: HandlerResult


class Consumption:
    def __init__(
        self,
        registry: Registry,
        consumer: ConsumerDefinition,
        runtime: BaseRuntime,
        invoke: Callable[[Attempt], object],
    ) -> None:
        self.attempt: Attempt | None = None
        self.is_backing_off = False
        self.calls = 0
        self._registry = registry
        self._consumer = consumer
        self._ports = runtime.ports
        self._renewer = runtime.renewer
        self._invoke = invoke
        self._stream: StreamService[Any] = StreamService(
            runtime.ports, consumer.stream, registry.codec(consumer.payload_type)
        )
        self._failures = 0
        digest = hashlib.sha256(consumer.stream.encode()).hexdigest()[:16]
        self._lock_name = f"{validation.RESERVED_PREFIX}consumer:{digest}:{consumer.name}"

    def has_events(self) -> Op[bool]:
        saved = yield from self._stream.get_offset(self._consumer.name)
        return bool((yield from self._stream.read(saved, 1)))

    def run(self, stop: Stop) -> Procedure[None]:
        """The lock is held only while there are events, so an idle worker's death delays no one."""
        topics = (self._stream.topic, Topic("locks", self._lock_name))
        while not stop.is_set():
            lock = self._new_lock()
            if (yield from wait_for(partial(self._take_turn, lock), topics, float("inf"), stop=stop)):
                yield from self._holding(lock, self._catch_up_patiently(lock, stop))

    def run_once(self) -> Procedure[Setback | None]:
        """Until it has caught up, or an event fails."""
        lock = self._new_lock()
        if isinstance((yield self._take_turn(lock, False)), NotYet):
            return None
        return (yield from self._holding(lock, self._catch_up(lock, None)))

    def _new_lock(self) -> LockService:
        return LockService(self._ports, self._lock_name, self._consumer.lease, reserved=True)

    def _take_turn(self, lock: LockService, _hopeful: bool) -> Op[int | NotYet]:
        return (yield from lock.try_take()) if (yield from self.has_events()) else NotYet()

    def _holding(self, lock: LockService, work: Procedure[Setback | None]) -> Procedure[Setback | None]:
        try:
            with lock.renewed_by(self._renewer, self._lock_lost):
                setback = yield from work
        except GeneratorExit:
            raise
        except BaseException:
            yield from lock.abandon()
            raise
        yield from lock.abandon()
        return setback

    def _lock_lost(self) -> None:
        if (attempt := self.attempt) is not None:
            attempt.lost()

    def _catch_up_patiently(self, lock: LockService, stop: Stop) -> Procedure[None]:
        """It keeps the lock through a backoff, or another worker would try again at once."""
        while (setback := (yield from self._catch_up(lock, stop))) is not None:
            until = (yield self._ports.upkeep.now()) + setback.delay
            self.is_backing_off = True
            try:
                yield from wait_for(
                    partial(self._retry_due, setback, until), (self._stream.topic,), float("inf"), stop=stop
                )
            finally:
                self.is_backing_off = False

    def _retry_due(self, setback: Setback, until: Micros, _hopeful: bool) -> Op[bool | NotYet]:
        left = until - (yield from self._ports.upkeep.now())
        was_moved = (yield from self._stream.get_offset(self._consumer.name)) != setback.saved
        return left <= 0 or was_moved or NotYet(left)

    def _catch_up(self, lock: LockService, stop: Stop | None) -> Procedure[Setback | None]:
        name = self._consumer.name
        saved = yield self._stream.get_offset(name)
        while page := (yield self._stream.read(saved, _PAGE)):
            for event in page:
                if lock.lost or (stop is not None and stop.is_set()):
                    return None
                attempt = self.attempt = EventAttempt(self._registry, self._consumer, event, saved)
                try:
                    ending: HandlerResult = yield Call(partial(self._invoke, attempt))
                finally:
                    self.attempt = None
                self.calls += 1
                delay = outcomes.consumer_delay(ending, self._failures, entropy.draw())
                before = saved
                if delay is None and (yield from persist(partial(attempt.ack, self._ports, None), stop)):
                    saved = event.offset
                else:  # its own ack may have moved the offset, or an operator may have
                    saved = yield self._stream.get_offset(name)
                retry_in = delay if saved == before else None
                self._report(event.offset, ending, retry_in)
                if retry_in is not None:
                    self._failures += 1
                    return Setback(saved, retry_in, ending)
                self._failures = 0
                if saved != event.offset:
                    break
        return None

    def _report(self, offset: int, ending: HandlerResult, retry_in: Micros | None) -> None:
        where = offset, self._consumer.stream, self._consumer.name
        why = ending.how if ending.error is None else summary(ending.error)
        if retry_in is not None:
            log.warning("event %d of %r, consumer %r: again in %.1f s: %r", *where, retry_in / SECOND, why)
        elif isinstance(ending.error, Fail):
            log.error("event %d of %r, consumer %r: skipped: %r", *where, why)
        else:
            log.info("event %d of %r, consumer %r: done", *where)
