"""Durations and instants. Inside alkstore both are whole microseconds; instants count from 1970 UTC."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeAlias

from alkstore_domain.errors import InvalidArgument

Micros: TypeAlias = int
Duration: TypeAlias = int | float | timedelta

SECOND: Micros = 1_000_000
DAY: Micros = 86_400 * SECOND
MAX_DURATION: Micros = 36_525 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
FIRST_INSTANT: Micros = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
LAST_INSTANT: Micros = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


class When(NamedTuple):
    """An instant, or an offset from now. An offset lets SQL supply the clock and save a round trip."""

    micros: Micros
    from_now: bool

    def given(self, now: Micros) -> Micros:
        return now + self.micros if self.from_now else self.micros


def duration(label: str, value: object) -> Micros:
    micros: float
    if isinstance(value, timedelta):
        micros = value // _MICROSECOND
    elif isinstance(value, int | float) and not isinstance(value, bool):
        micros = value * SECOND
    else:
        raise InvalidArgument(f"{label} must be seconds or a timedelta, not {type(value).__name__}")
    if not abs(micros) <= MAX_DURATION:  # NaN fails every comparison
        raise InvalidArgument(f"{label} must be finite and at most 100 years")
    return round(micros)


def positive_duration(label: str, value: object) -> Micros:
    micros = duration(label, value)
    if micros <= 0:
        raise InvalidArgument(f"{label} must be at least a microsecond, not {value!r}")
    return micros


def nonnegative_duration(label: str, value: object) -> Micros:
    micros = duration(label, value)
    if micros < 0:
        raise InvalidArgument(f"{label} must be 0 or more, not {value!r}")
    return micros


def instant(label: str, value: object) -> Micros:
    if not isinstance(value, datetime):
        raise InvalidArgument(f"{label} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise InvalidArgument(f"{label} is a naive datetime; give it a time zone, such as datetime.UTC")
    micros = (value - _EPOCH) // _MICROSECOND
    if not FIRST_INSTANT <= micros <= LAST_INSTANT:
        raise InvalidArgument(f"{label} must fall in the years 1 to 9999 in UTC")
    return micros


def to_datetime(micros: Micros) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_optional_datetime(micros: Micros | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)
