"""Schedules: registering one, pausing it, and what a tick fires."""

from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from alkstore_domain import validation
from alkstore_domain.decisions import decision
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.formulas import MOST_CATCH_UP, due_boundaries, next_boundary
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.units import SECOND, Micros, When, to_datetime
from alkstore_domain.values.codec import Codec


@frozen
class ScheduleRow:
    """A stored schedule. `job` is what each boundary enqueues."""

    name: str
    spec: str
    tz: str
    catch_up: int
    job: NewJob
    payload: str
    next_fire_at: Micros = 0
    paused: bool = False


@frozen
class TickResult:
    """Add these jobs and store this schedule, in one transaction."""

    jobs: list[NewJob]
    schedule: ScheduleRow


def check_spec(spec: str, zone: tzinfo) -> None:
    if not isinstance(spec, str) or not spec.isascii() or "\0" in spec:
        raise InvalidArgument(f"the schedule must be ASCII text, such as '0 3 * * *', not {spec!r}")
    next_boundary(spec, zone, 0, 0)


@decision
def define(name: str, spec: str, tz: str, zone: tzinfo, catch_up: int, job: NewJob, payload: str) -> ScheduleRow:
    """A schedule that is known to fire, and has yet to be registered."""
    check_spec(spec, zone)
    catch_up = validation.integer("catch_up", catch_up, 1, MOST_CATCH_UP)
    return ScheduleRow(validation.name("schedule name", name), spec, tz, catch_up, job, payload)


@decision
def register(defined: ScheduleRow, stored: ScheduleRow | None, zone: tzinfo, now: Micros) -> ScheduleRow:
    """Programs register at every start, so doing it again must not move a boundary or end a pause."""
    if stored is not None and (stored.spec, stored.tz) == (defined.spec, defined.tz):
        return evolve(defined, next_fire_at=stored.next_fire_at, paused=stored.paused)
    return evolve(defined, next_fire_at=next_boundary(defined.spec, zone, now, now))


@decision
def pause(schedule: ScheduleRow) -> ScheduleRow:
    return evolve(schedule, paused=True)


@decision
def resume(schedule: ScheduleRow, zone: tzinfo, now: Micros) -> ScheduleRow:
    """What passed during the pause is skipped."""
    return evolve(_past(schedule, zone, now), paused=False) if schedule.paused else schedule


@decision
def fire(schedule: ScheduleRow, zone: tzinfo, now: Micros) -> TickResult:
    if schedule.paused:
        return TickResult([], schedule)
    due = due_boundaries(schedule.spec, zone, schedule.next_fire_at, now, schedule.catch_up)
    jobs = [evolve(schedule.job, due=When(boundary, from_now=False), scheduled_for=boundary) for boundary in due]
    return TickResult(jobs, _past(schedule, zone, now))


def _past(schedule: ScheduleRow, zone: tzinfo, now: Micros) -> ScheduleRow:
    if schedule.next_fire_at > now:
        return schedule
    return evolve(schedule, next_fire_at=next_boundary(schedule.spec, zone, now, schedule.next_fire_at))


@frozen(repr=False)
class Schedule:
    """A schedule at one moment."""

    _row: ScheduleRow
    _codec: Codec[Any] = field(eq=False)

    @property
    def name(self) -> str:
        return self._row.name

    @property
    def spec(self) -> str:
        return self._row.spec

    @property
    def queue(self) -> str:
        return self._row.job.queue

    @cached_property
    def payload(self) -> Any:
        return self._codec.decode(self._row.payload)

    @property
    def tz(self) -> str:
        return self._row.tz

    @property
    def catch_up(self) -> int:
        return self._row.catch_up

    @property
    def priority(self) -> int:
        return self._row.job.priority

    @property
    def expires(self) -> float | None:
        """In seconds."""
        return None if self._row.job.expires_in is None else self._row.job.expires_in / SECOND

    @property
    def max_attempts(self) -> int:
        return self._row.job.stamps.max_attempts

    @property
    def next_fire_at(self) -> datetime:
        return to_datetime(self._row.next_fire_at)

    @property
    def paused(self) -> bool:
        return self._row.paused

    def __repr__(self) -> str:
        return f"Schedule(name={self.name!r}, spec={self.spec!r}, tz={self.tz!r}, queue={self.queue!r})"
