"""Registering schedules, and firing them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from returns.result import Failure, Success

from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.loggers import log
from alkstore_app.runtime.procedures import NotYet, Procedure, then_wake, wait_for
from alkstore_app.runtime.zones import find_zone
from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_app.services.jobs.queue import QueueService
from alkstore_domain import schedules, validation
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.jobs.options import EnqueueOpts, NewJob
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.schedules import Schedule, ScheduleRow
from alkstore_domain.units import Micros
from alkstore_domain.values.codec import Codec

_TOPIC = Topic("schedules", "")
_FIRE_BATCH = 20
# A tick passes this to `enqueue` as its `tx`, so that it waits for no debounce key's lock. It fires many schedules in
# one transaction, so two schedulers that waited could deadlock.
_SHARED_TRANSACTION = object()


def define_schedule(name: str, spec: str, tz: str, catch_up: int, job: NewJob) -> Decision[ScheduleRow]:
    return find_zone(tz).bind(lambda zone: schedules.define(name, spec, tz, zone, catch_up, job))


class ScheduleService:
    def __init__(self, ports: Ports, codec: Codec[Any]) -> None:
        self._ports = ports
        self._schedules = ports.schedules
        self._codec = codec
        self._logged: set[str] = set()

    def schedule(
        self, name: str, spec: str, tz: str, catch_up: int, queue: QueueService[Any], payload: object, opts: EnqueueOpts
    ) -> Op[Schedule]:
        defined = queue.new_jobs((payload,), opts).bind(lambda jobs: define_schedule(name, spec, tz, catch_up, jobs[0]))
        return self.register(unwrap(defined), queue.codec)

    def register(self, defined: ScheduleRow, codec: Codec[Any]) -> Op[Schedule]:
        yield ATOMIC
        yield _TOPIC
        while True:
            stored = yield from self._schedules.lock(defined.name)
            now = yield from self._ports.now()
            schedule = unwrap(find_zone(defined.tz).bind(partial(schedules.register, defined, stored, now=now)))
            if stored is not None:
                yield from self._schedules.update(schedule)
            elif not (yield from self._schedules.insert(schedule)):
                continue  # another process registered it first
            return Schedule(schedule, codec)

    def remove(self, name: str) -> Op[bool]:
        return self._schedules.delete(_name(name))

    def all(self) -> Op[list[Schedule]]:
        return [Schedule(row, self._codec) for row in (yield from self._schedules.all())]

    def pause(self, name: str) -> Op[bool]:
        return self._change(_name(name), lambda stored, _: Success(schedules.pause(stored)))

    def resume(self, name: str) -> Op[bool]:
        def resumed(stored: ScheduleRow, now: Micros) -> Decision[ScheduleRow]:
            return find_zone(stored.tz).bind(partial(schedules.resume, stored, now=now))

        return then_wake(self._change(_name(name), resumed), _TOPIC)

    def _change(self, name: str, decide: Callable[[ScheduleRow, Micros], Decision[ScheduleRow]]) -> Op[bool]:
        yield ATOMIC
        stored = yield from self._schedules.lock(name)
        if stored is not None:
            yield from self._schedules.update(unwrap(decide(stored, (yield from self._ports.now()))))
        return stored is not None

    def run_now(self, name: str) -> Op[int | None]:
        """Enqueue the schedule's job once, paused or not, and leave its boundaries alone. Returns the job's id."""
        checked = _name(name)
        yield ATOMIC
        if (stored := (yield from self._schedules.lock(checked))) is None:
            return None
        (job_id,) = yield from enqueue(self._ports, [schedules.job_at(stored, (yield from self._ports.now()))])
        return job_id

    def tick(self) -> Procedure[int]:
        due_in = yield self._schedules.next_due_in()
        total, after_name = 0, "" if due_in is not None and due_in <= 0 else None
        while after_name is not None:
            fired, after_name = yield self._fire_some(after_name)
            total += fired
        return total

    def run(self, stop: Stop | None) -> Procedure[None]:
        after_name = ""

        def poll(_expect_work: bool) -> Op[bool | NotYet]:
            nonlocal after_name
            due_in = yield from self._schedules.next_due_in()
            if due_in is None or due_in > 0:
                return NotYet(due_in)
            fired, more_after = yield from self._fire_some(after_name)
            after_name = more_after or ""
            return bool(fired or more_after) or NotYet(0)

        while (yield from wait_for(poll, (_TOPIC,), stop=stop)):
            pass

    def _fire_some(self, after_name: str) -> Op[tuple[int, str | None]]:
        """Firing and advancing are one transaction, so each boundary fires once, with no leader.

        Returns how many jobs it made, and the name to go on after if more may be due.
        """
        yield ATOMIC
        due = yield from self._schedules.lock_due(after_name, _FIRE_BATCH)
        now = yield from self._ports.now()
        fired: list[int] = []
        for stored in due:
            match find_zone(stored.tz).bind(partial(schedules.fire, stored, now=now)):
                case Success(tick):
                    yield from enqueue(self._ports, tick.jobs, _SHARED_TRANSACTION, fired)
                    yield from self._schedules.update(tick.schedule)
                case Failure(error) if stored.name not in self._logged:
                    # This host may lack the zone, for example, and another scheduler may have it.
                    self._logged.add(stored.name)
                    log.error("cannot fire schedule %r: %s", stored.name, error)
        return len(fired), due[-1].name if len(due) == _FIRE_BATCH else None


def _name(name: str) -> str:
    return unwrap(validation.name("schedule name", name))
