"""Cron's boundaries around a clock change, found by walking real minutes. It shares no code with the domain."""

import functools
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
# How far the walk goes on each side of a change.
REACH = 30 * HOUR

CHANGES = [
    ("Europe/Berlin", "2024-03-31T01:00Z"),
    ("Europe/Berlin", "2024-10-27T01:00Z"),
    ("America/New_York", "2024-03-10T07:00Z"),
    ("America/New_York", "2024-11-03T06:00Z"),
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),  # By half an hour.
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
    ("America/Sao_Paulo", "2018-02-18T02:00Z"),  # At midnight.
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),
    ("Pacific/Apia", "2011-09-24T14:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # A whole day is skipped.
]

# Each field's text, with the values that it stands for.
Field = dict[str, Sequence[int]]
SECONDS: Field = {"": [0], "0": [0], "30": [30], "*/20": [0, 20, 40], "1,59": [1, 59]}
MINUTES: Field = {"*": range(60), "*/20": [0, 20, 40], "0": [0], "30": [30], "15,45": [15, 45], "0-59/29": [0, 29, 58]}
HOURS: Field = {"*": range(24), "*/2": range(0, 24, 2), "1-3": [1, 2, 3], "0,23": [0, 23], "0-23": range(24)}
HOURS |= {str(hour): [hour] for hour in [0, 1, 2, 3, 12, 23]}
WEEKDAYS: Field = {"*": range(1, 8), "sun": [7], "fri,sat": [5, 6]}


class Fields(NamedTuple):
    second: str
    minute: str
    hour: str
    weekday: str

    @property
    def spec(self) -> str:
        return f"{self.second} {self.minute} {self.hour} * * {self.weekday}".strip()


def at(text: str) -> int:
    return (datetime.fromisoformat(text) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def boundaries_around(zone_name: str, change: str, fields: Fields) -> list[int]:
    fixed_time = not fields.minute.startswith("*") and not fields.hour.startswith("*")
    minutes, hours, weekdays = MINUTES[fields.minute], HOURS[fields.hour], WEEKDAYS[fields.weekday]
    return [
        instant + offset * SECOND
        for instant, shown, first_reached in _real_minutes(zone_name, change)
        if any(
            wall.minute in minutes and wall.hour in hours and wall.isoweekday() in weekdays
            for wall in (first_reached if fixed_time else shown)
        )
        for offset in SECONDS[fields.second]
    ]


@functools.cache
def _real_minutes(zone_name: str, change: str) -> list[tuple[int, list[datetime], list[datetime]]]:
    """Each real minute near the change: its instant, its wall time, and the wall times first reached by it."""
    zone, minute, walk = ZoneInfo(zone_name), timedelta(minutes=1), []
    reached: datetime | None = None
    for instant in range(at(change) - REACH, at(change) + REACH, MINUTE):
        wall = datetime.fromtimestamp(instant // SECOND, zone).replace(tzinfo=None)
        reached = reached or wall - minute
        walk.append((instant, [wall], [reached + minute * (n + 1) for n in range((wall - reached) // minute)]))
        reached = max(reached, wall)
    return walk
