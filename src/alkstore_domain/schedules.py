"""Schedules: registering one, pausing it, and what a tick fires."""

from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen
from returns.result import Result, Success

from alkstore_domain import cron, validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.formulas import MOST_CATCH_UP, due_boundaries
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
    next_fire_at: Micros = 0
    paused: bool = False


@frozen
class TickResult:
    """Add these jobs and store this schedule, in one transaction."""

    jobs: list[NewJob]
    schedule: ScheduleRow


def check_spec(spec: str, zone: tzinfo) -> Decision[str]:
    if not isinstance(spec, str) or not spec.isascii() or "\0" in spec:
        return invalid(f"the schedule must be ASCII text, such as '0 3 * * *', not {spec!r}")
    return cron.next_after(spec, zone, 0, 0).map(lambda _: spec)


def define(name: str, spec: str, tz: str, zone: tzinfo, catch_up: int, job: NewJob) -> Decision[ScheduleRow]:
    """A schedule that is known to fire, and has yet to be registered."""
    return Result.do(
        ScheduleRow(checked_name, checked_spec, tz, most, job)
        for checked_spec in check_spec(spec, zone)
        for most in validation.integer("catch_up", catch_up, 1, MOST_CATCH_UP)
        for checked_name in validation.name("schedule name", name)
    )


def register(defined: ScheduleRow, stored: ScheduleRow | None, zone: tzinfo, now: Micros) -> Decision[ScheduleRow]:
    """Programs register at every start, so doing it again must not move a boundary or end a pause."""
    if stored is not None and (stored.spec, stored.tz) == (defined.spec, defined.tz):
        return Success(evolve(defined, next_fire_at=stored.next_fire_at, paused=stored.paused))
    return _advance(evolve(defined, next_fire_at=now), zone, now)


def pause(schedule: ScheduleRow) -> ScheduleRow:
    return evolve(schedule, paused=True)


def resume(schedule: ScheduleRow, zone: tzinfo, now: Micros) -> Decision[ScheduleRow]:
    """Boundaries that passed during the pause are skipped."""
    return _advance(evolve(schedule, paused=False), zone, now) if schedule.paused else Success(schedule)


def fire(schedule: ScheduleRow, zone: tzinfo, now: Micros) -> Decision[TickResult]:
    if schedule.paused or schedule.next_fire_at > now:
        return Success(TickResult([], schedule))

    def jobs() -> list[NewJob]:
        due = due_boundaries(schedule.spec, zone, schedule.next_fire_at, now, schedule.catch_up)
        return [job_at(schedule, boundary) for boundary in due]

    return _advance(schedule, zone, now).map(lambda advanced: TickResult(jobs(), advanced))


def job_at(schedule: ScheduleRow, instant: Micros) -> NewJob:
    return schedule.job._replace(due=When(instant, from_now=False), scheduled_for=instant)


def _advance(schedule: ScheduleRow, zone: tzinfo, now: Micros) -> Decision[ScheduleRow]:
    if schedule.next_fire_at > now:
        return Success(schedule)
    boundary = cron.next_after(schedule.spec, zone, now, schedule.next_fire_at)
    return boundary.map(lambda instant: evolve(schedule, next_fire_at=instant))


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
        return self._codec.load(self._row.job.payload)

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
        return self._row.job.max_attempts

    @property
    def next_fire_at(self) -> datetime:
        return to_datetime(self._row.next_fire_at)

    @property
    def paused(self) -> bool:
        return self._row.paused

    def __repr__(self) -> str:
        return f"Schedule(name={self.name!r}, spec={self.spec!r}, tz={self.tz!r}, queue={self.queue!r})"
