"""Inside alkstore, durations and instants are whole microseconds. Instants count from 1970 UTC."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeAlias

Micros: TypeAlias = int
Duration: TypeAlias = int | float | timedelta

SECOND: Micros = 1_000_000
MINUTE: Micros = 60 * SECOND
DAY: Micros = 86_400 * SECOND
MICROSECOND = timedelta(microseconds=1)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class When(NamedTuple):
    """An instant, or an offset from now. With an offset SQL reads the clock itself, which saves a round trip."""

    micros: Micros
    from_now: bool

    def given(self, now: Micros) -> Micros:
        return now + self.micros if self.from_now else self.micros


def to_micros(instant: datetime) -> Micros:
    return (instant - _EPOCH) // MICROSECOND


def to_datetime(micros: Micros) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_optional_datetime(micros: Micros | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)
