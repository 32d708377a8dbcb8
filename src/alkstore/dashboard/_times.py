"""Instants and durations as a page shows them."""

from datetime import UTC, datetime
from typing import TypeAlias

from alkstore._views import age
from alkstore_app.runtime.zones import find_zone
from alkstore_domain.units import Micros, to_datetime

# Views hold ISO 8601 text, and records hold the others.
Instant: TypeAlias = str | datetime | Micros


def _to_datetime(instant: Instant) -> datetime:
    return to_datetime(instant) if isinstance(instant, int) else datetime.fromisoformat(str(instant))


def iso(instant: Instant) -> str:
    return _to_datetime(instant).isoformat()


def relative(instant: Instant, now: Micros) -> str:
    seconds = (_to_datetime(instant) - to_datetime(now)).total_seconds()
    return f"in {age(seconds)}" if seconds >= 0.5 else f"{age(abs(seconds))} ago"


def clock(instant: Instant, now: Micros, zone_name: str) -> str:
    """With the date, unless that is today's. A zone that this host lacks is shown as UTC."""
    zone = find_zone(zone_name).value_or(UTC)
    local = _to_datetime(instant).astimezone(zone)
    is_today = local.date() == to_datetime(now).astimezone(zone).date()
    return f"{local:%H:%M:%S %Z}" if is_today else f"{local:%Y-%m-%d %H:%M %Z}"


def duration(seconds: float | None) -> str:
    if seconds is None or seconds >= 10:
        return age(seconds)
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
