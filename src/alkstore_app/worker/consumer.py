"""A consumer's events: in order, and one at a time across all workers, because they are handled under a lock."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from alkstore_app.execution.attempt import BaseAttempt, Hook
from alkstore_app.execution.log import summary
from alkstore_app.runtime import entropy
from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.loggers import worker_log as log
from alkstore_app.runtime.outage import retry_transient
from alkstore_app.runtime.procedures import Call, NotYet, Procedure, wait_for
from alkstore_app.runtime.runtime import BaseRuntime
from alkstore_app.services.locks import LockService
from alkstore_app.services.streams import StreamService
from alkstore_app.tasks.definition import ConsumerDefinition
from alkstore_app.tasks.registry import Registry
from alkstore_app.worker.consumer_problems import ProblemRecorder
from alkstore_domain.monitoring import consumers
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.streams import OffsetUpdate, StreamEvent
from alkstore_domain.units import SECOND, Micros
from alkstore_domain.worker import outcomes
from alkstore_domain.worker.outcomes import Fail, HandlerResult

_PAGE = 100


class EventAttempt(BaseAttempt):
    def __init__(
        self, consumer: ConsumerDefinition, around: Sequence[Hook], event: StreamEvent[Any], saved: int
    ) -> None:
        self.is_async, self.around = consumer.is_async, around
        self._call = partial(consumer.function, event)
        self._update = OffsetUpdate(consumer.stream, consumer.name, event.offset, lowest=saved, highest=saved)

    def prepare(self) -> partial[Any]:
        return self._call

    def ack(self, ports: Ports, result: object) -> Op[bool]:
        return ports.offsets.update(self._update)


class EventRetry(NamedTuple):
    """The event after `saved` is to be tried again in `delay`."""

    saved: int
    delay: Micros
    ended: HandlerResult


class ConsumerRunner:
    def __init__(
        self,
        registry: Registry,
        consumer: ConsumerDefinition,
        runtime: BaseRuntime,
        invoke: Callable[[BaseAttempt], object],
        worker_id: str,
    ) -> None:
        self.attempt: BaseAttempt | None = None
        self.is_backing_off = False
        self.calls = 0
        self.handled = 0
        self._registry = registry
        self._consumer = consumer
        self._ports = runtime.ports
        self._renewer = runtime.renewer
        self._invoke = invoke
        self._stream: StreamService[Any] = StreamService(
            runtime.ports, consumer.stream, registry.codec(consumer.payload_type)
        )
        self._failures = 0
        self._lock_name = consumers.lock_name(consumer.stream, consumer.name)
        self._problems = ProblemRecorder(runtime.ports, consumer, worker_id)

    def has_events(self) -> Op[bool]:
        saved = yield from self._stream.get_offset(self._consumer.name)
        return bool((yield from self._stream.read(saved, 1)))

    def run(self, stop: Stop) -> Procedure[None]:
        """The lock is held only while there are events, so an idle worker's death delays no one."""
        topics = (self._stream.topic, Topic("locks", self._lock_name))
        while not stop.is_set():
            lock = self._new_lock()
            if (yield from wait_for(partial(self._lock_if_events, lock), topics, stop=stop)):
                yield from self._holding(lock, self._catch_up_with_retries(lock, stop))

    def run_once(self) -> Procedure[EventRetry | None]:
        """Handle events until the consumer has caught up, or one of them fails."""
        lock = self._new_lock()
        if isinstance((yield self._lock_if_events(lock, False)), NotYet):
            return None
        return (yield from self._holding(lock, self._catch_up(lock, None)))

    def _new_lock(self) -> LockService:
        return LockService(self._ports, self._lock_name, self._consumer.lease_s, reserved=True)

    def _lock_if_events(self, lock: LockService, _expect_work: bool) -> Op[int | NotYet]:
        return (yield from lock.try_take()) if (yield from self.has_events()) else NotYet()

    def _holding(self, lock: LockService, work: Procedure[EventRetry | None]) -> Procedure[EventRetry | None]:
        try:
            with lock.renewed_by(self._renewer, self._lock_lost):
                retry = yield from work
        except GeneratorExit:
            raise
        except BaseException:
            yield from lock.abandon()
            raise
        yield from lock.abandon()
        return retry

    def _lock_lost(self) -> None:
        if (attempt := self.attempt) is not None:
            attempt.lease_lost()

    def _catch_up_with_retries(self, lock: LockService, stop: Stop) -> Procedure[None]:
        """It keeps the lock through a backoff, or another worker would try again at once."""
        while (retry := (yield from self._catch_up(lock, stop))) is not None:
            until = (yield self._ports.now()) + retry.delay
            self.is_backing_off = True
            try:
                yield from wait_for(partial(self._retry_due, retry, until), (self._stream.topic,), stop=stop)
            finally:
                self.is_backing_off = False

    def _retry_due(self, retry: EventRetry, until: Micros, _expect_work: bool) -> Op[bool | NotYet]:
        left = until - (yield from self._ports.now())
        was_moved = (yield from self._stream.get_offset(self._consumer.name)) != retry.saved
        return left <= 0 or was_moved or NotYet(left)

    def _catch_up(self, lock: LockService, stop: Stop | None) -> Procedure[EventRetry | None]:
        name = self._consumer.name
        saved = yield self._problems.load()
        while page := (yield self._stream.read(saved, _PAGE)):
            for event in page:
                if lock.lost or (stop is not None and stop.is_set()):
                    return None
                yield from self._problems.before_event(saved, event.offset)
                attempt = self.attempt = EventAttempt(self._consumer, self._registry.around, event, saved)
                try:
                    ended: HandlerResult = yield Call(partial(self._invoke, attempt))
                finally:
                    self.attempt = None
                self.calls += 1
                delay = outcomes.consumer_delay(ended, self._failures, entropy.draw())
                before = saved
                if delay is None and (yield from retry_transient("a consumer", partial(self._ack, attempt), stop)):
                    saved = event.offset
                else:  # its own ack may have moved the offset, or an operator may have
                    saved = yield self._stream.get_offset(name)
                retry_in = delay if saved == before else None
                self._report(event.offset, ended, retry_in)
                if retry_in is not None:
                    self._failures += 1
                    yield from self._problems.will_retry(saved, event.offset, ended, retry_in)
                    return EventRetry(saved, retry_in, ended)
                self._failures = 0
                self.handled += 1
                yield from self._problems.moved_on()
                if saved != event.offset:
                    break
        return None

    def _ack(self, attempt: BaseAttempt) -> Procedure[bool]:
        return bool((yield attempt.ack(self._ports, None)))

    def _report(self, offset: int, ended: HandlerResult, retry_in: Micros | None) -> None:
        where = offset, self._consumer.stream, self._consumer.name
        why = ended.kind if ended.error is None else summary(ended.error)
        if retry_in is not None:
            log.warning("event %d of %r, consumer %r: again in %.1f s: %r", *where, retry_in / SECOND, why)
        elif isinstance(ended.error, Fail):
            log.error("event %d of %r, consumer %r: skipped: %r", *where, why)
        else:
            log.info("event %d of %r, consumer %r: done", *where)
