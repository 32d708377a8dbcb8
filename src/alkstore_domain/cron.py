"""A schedule's boundaries: those of `@every`, and cron's in a time zone by Debian cron's rules.

cronsim finds the wall-clock minutes that match. Placing them in real time is done here, because inside a repeated
hour cronsim can go backwards, and it applies no clock-change rule to six fields.
"""

import heapq
import re
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo

from attrs import frozen
from returns.result import Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.units import MINUTE, SECOND, Micros, to_datetime, to_micros

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_EVERY = re.compile(r"@every\s+([0-9]{1,20})([smhd])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
# The calendar repeats within 40 years, so a spec that does not fire for longer never will.
_MAX_GAP_YEARS = 50


@frozen
class Every:
    interval: Micros

    def next_after(self, after: Micros, phase: Micros) -> Decision[Micros]:
        return Success(after + self.interval - (after - phase) % self.interval)

    def latest(self, first: Micros, now: Micros, count: int) -> list[Micros]:
        return list(range(first, now + 1, self.interval)[-count:])


@frozen
class Cron:
    five_fields: str
    seconds: tuple[int, ...]
    zone: tzinfo
    is_fixed_time: bool

    def next_after(self, after: Micros, phase: Micros) -> Decision[Micros]:
        for minute in self._minutes_after(after - MINUTE):
            for second in self.seconds:
                if minute + second * SECOND > after:
                    return Success(minute + second * SECOND)
        return invalid(f"the schedule {self.five_fields!r} can never fire in {self.zone}")

    def latest(self, first: Micros, now: Micros, count: int) -> list[Micros]:
        """Looks back over a growing window, so a long outage costs no more than a short one."""
        window = 2 * MINUTE
        while True:
            start = max(first, now - window)
            minutes = []
            for minute in self._minutes_after(start - MINUTE):
                if minute > now:
                    break
                minutes.append(minute)
            instants = (minute + second * SECOND for minute in minutes[-count - 1 :] for second in self.seconds)
            found = [boundary for boundary in instants if start <= boundary <= now]
            if len(found) >= count or start == first:
                return found[-count:]
            window *= 4

    def _minutes_after(self, after: Micros) -> Iterator[Micros]:
        """Strictly increasing."""
        from cronsim import CronSim

        local = to_datetime(after).astimezone(self.zone)
        # Inside a repeated hour, wall times that have passed will come round again.
        repeats = abs(self._real(local, fold=1) - self._real(local, fold=0))
        start = local.replace(tzinfo=None) - timedelta(microseconds=repeats)
        last_year = start.year + _MAX_GAP_YEARS
        waiting: list[Micros] = []
        for wall in CronSim(self.five_fields, start):
            instants = self._instants_of(wall)
            if not instants and wall.year > last_year:
                return
            for found in instants:
                heapq.heappush(waiting, found)
            # No later wall time can come before this one's first occurrence.
            while instants and waiting and waiting[0] <= instants[0]:
                if (minute := heapq.heappop(waiting)) > after:
                    after = minute
                    last_year = wall.year + _MAX_GAP_YEARS
                    yield minute

    def _instants_of(self, wall: datetime) -> tuple[Micros, ...]:
        first, second = self._real(wall, fold=0), self._real(wall, fold=1)
        if first == second:
            return (first,)
        if first < second:  # the clocks went back over it
            return (first,) if self.is_fixed_time else (first, second)
        if not self.is_fixed_time:  # the clocks jumped over it
            return ()
        while self._real(wall, fold=0) > self._real(wall, fold=1):
            wall += timedelta(minutes=1)
        return (self._real(wall, fold=0),)

    def _real(self, wall: datetime, *, fold: int) -> Micros:
        return to_micros(wall.replace(tzinfo=self.zone, fold=fold))


def next_after(spec: str, zone: tzinfo, after: Micros, phase: Micros) -> Decision[Micros]:
    return parse(spec, zone).bind(lambda parsed: parsed.next_after(after, phase))


def parse(spec: str, zone: tzinfo) -> Decision[Every | Cron]:
    if not spec.lstrip().startswith("@every"):
        return _parse_cron(spec, zone)
    if (parts := _EVERY.fullmatch(spec.strip())) is None:
        return invalid(f"the schedule {spec!r} is malformed; write @every <n><s|m|h|d>, as in '@every 90s'")
    seconds = int(parts[1]) * _UNIT_SECONDS[parts[2]]
    return validation.positive_duration(f"the interval of {spec!r}", seconds).map(Every)


def _parse_cron(spec: str, zone: tzinfo) -> Decision[Cron]:
    from cronsim import CronSim, CronSimError  # only a program that has a cron schedule loads it

    fields = _ALIASES.get(spec.strip().lower(), spec).split()
    if len(fields) not in (5, 6):
        return invalid(
            f"the schedule {spec!r} is malformed; give five cron fields, six with seconds first,"
            f" @every <n><s|m|h|d>, or one of {', '.join(_ALIASES)}"
        )
    try:
        parsed = CronSim(" ".join(fields), to_datetime(0))
    except (CronSimError, ValueError) as error:
        return invalid(f"the schedule {spec!r} is malformed or can never fire: {error}")
    minute, hour = fields[-5:-3]
    is_fixed_time = not minute.startswith("*") and not hour.startswith("*")
    return Success(Cron(" ".join(fields[-5:]), tuple(sorted(parsed.seconds)), zone, is_fixed_time))
