"""Registering schedules, and firing them."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from alkstore_app.runtime.procedures import NotYet, Procedure, Stop, log, then_wake, wait_for
from alkstore_app.services.jobs.queue import QueueService
from alkstore_domain import schedules, validation
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs import options
from alkstore_domain.jobs.options import EnqueueOpts
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.schedules import Schedule, ScheduleRow
from alkstore_domain.units import Micros
from alkstore_domain.values.codec import Codec

_TOPIC = Topic("schedules", "")
_FIRE_BATCH = 20


def find_zone(tz: str) -> tzinfo:
    try:
        return ZoneInfo(validation.key("tz", tz))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidArgument(f"the time zone {tz!r} is unknown; give an IANA name such as 'Europe/Berlin'") from None


class ScheduleService:
    def __init__(self, ports: Ports, codec: Codec[Any]) -> None:
        self._ports = ports
        self._schedules = ports.schedules
        self._codec = codec
        self._complained_of: set[str] = set()

    def register(
        self, name: str, spec: str, tz: str, catch_up: int, queue: QueueService[Any], payload: object, opts: EnqueueOpts
    ) -> Op[Schedule]:
        job = unwrap(options.draft(queue.name, queue.stamps, **opts))
        zone = find_zone(tz)
        defined = unwrap(schedules.define(name, spec, tz, zone, catch_up, job, queue.codec.encode(payload)))
        return self._register(defined, zone, queue.codec)

    def _register(self, defined: ScheduleRow, zone: tzinfo, codec: Codec[Any]) -> Op[Schedule]:
        yield ATOMIC
        yield _TOPIC
        while True:
            stored = yield from self._schedules.lock(defined.name)
            schedule = unwrap(schedules.register(defined, stored, zone, (yield from self._ports.upkeep.now())))
            if stored is not None:
                yield from self._schedules.update(schedule)
            elif not (yield from self._schedules.insert(schedule)):
                continue  # another process registered it first
            return Schedule(schedule, codec)

    def remove(self, name: str) -> Op[bool]:
        return self._schedules.delete(validation.name("schedule name", name))

    def all(self) -> Op[list[Schedule]]:
        return [Schedule(row, self._codec) for row in (yield from self._schedules.all())]

    def pause(self, name: str) -> Op[bool]:
        return self._change(validation.name("schedule name", name), lambda stored, _: schedules.pause(stored))

    def resume(self, name: str) -> Op[bool]:
        resumed = self._change(
            validation.name("schedule name", name),
            lambda stored, now: schedules.resume(stored, find_zone(stored.tz), now),
        )
        return then_wake(resumed, _TOPIC)

    def _change(self, name: str, decide: Callable[[ScheduleRow, Micros], Decision[ScheduleRow]]) -> Op[bool]:
        yield ATOMIC
        stored = yield from self._schedules.lock(name)
        if stored is not None:
            yield from self._schedules.update(unwrap(decide(stored, (yield from self._ports.upkeep.now()))))
        return stored is not None

    def tick(self) -> Procedure[int]:
        due_in = yield self._schedules.next_due_in()
        total, after_name = 0, "" if due_in is not None and due_in <= 0 else None
        while after_name is not None:
            fired, after_name = yield self._fire_some(after_name)
            total += fired
        return total

    def run(self, stop: Stop | None) -> Procedure[None]:
        after_name = ""

        def look(_hopeful: bool) -> Op[bool | NotYet]:
            nonlocal after_name
            due_in = yield from self._schedules.next_due_in()
            if due_in is None or due_in > 0:
                return NotYet(due_in)
            fired, more_after = yield from self._fire_some(after_name)
            after_name = more_after or ""
            return bool(fired or more_after) or NotYet(0)

        while (yield from wait_for(look, (_TOPIC,), float("inf"), stop=stop)):
            pass

    def _fire_some(self, after_name: str) -> Op[tuple[int, str | None]]:
        """Firing and advancing are one transaction, so each boundary fires once with no leader.

        Returns how many jobs it made, and the name to go on after if more may be due.
        """
        yield ATOMIC
        due = yield from self._schedules.lock_due(after_name, _FIRE_BATCH)
        now = yield from self._ports.upkeep.now()
        fired = 0
        for stored in due:
            try:
                firing = unwrap(schedules.fire(stored, find_zone(stored.tz), now))
            except InvalidArgument as error:  # say, a zone that this host lacks; another scheduler may have it
                if stored.name not in self._complained_of:
                    self._complained_of.add(stored.name)
                    log.error("cannot fire schedule %r: %s", stored.name, error)
                continue
            for job in firing.jobs:
                yield from self._ports.intake.insert(job, (stored.payload,))
                yield Topic("jobs", job.queue)
            yield from self._schedules.update(firing.schedule)
            fired += len(firing.jobs)
        return fired, due[-1].name if len(due) == _FIRE_BATCH else None
