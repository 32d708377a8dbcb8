"""Finding a time zone reads a file, so the domain is handed the zone."""

from contextlib import suppress
from datetime import tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from returns.result import Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid


def find_zone(tz: str) -> Decision[tzinfo]:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        if isinstance(zone := validation.key("tz", tz).map(ZoneInfo), Success):
            return zone
    return invalid(f"the time zone {tz!r} is unknown; give an IANA name such as 'Europe/Berlin'")
