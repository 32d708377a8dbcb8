"""A clock that tests move by hand."""

import threading
from datetime import UTC, datetime

from alkstore_domain import units, validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.units import Duration


class ManualClock:
    """A `clock=` that starts at `start`, or now. Delays, leases and schedules follow it; `timeout=` uses real time."""

    def __init__(self, start: datetime | None = None) -> None:
        self._micros = unwrap(validation.instant("start", datetime.now(UTC) if start is None else start))
        self._lock = threading.Lock()

    def now(self) -> datetime:
        """The clock's time, in UTC."""
        return units.to_datetime(self._micros)

    def advance(self, duration: Duration) -> None:
        """Move the clock forward."""
        step = unwrap(validation.nonnegative_duration("duration", duration))
        with self._lock:
            self._micros += step
