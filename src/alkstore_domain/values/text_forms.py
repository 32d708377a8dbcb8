"""The standard library's values that are stored as a JSON string, and the tag that tells them from a `str`."""

import base64
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from alkstore_domain.validation import RESERVED_PREFIX

_DURATION = re.compile(r"(-?)P(\d+)DT(\d+)(?:\.(\d{6}))?S")


class TextForm(NamedTuple):
    write: Callable[[Any], str]
    read: Callable[[str], Any] | None = None  # if not the class itself


def _read_datetime(text: str) -> datetime:
    if len(text) <= len("1970-01-01"):
        raise ValueError("expected a datetime, got a date")
    return datetime.fromisoformat(text)


def _write_duration(duration: timedelta) -> str:
    """ISO 8601, since a float of seconds loses the microseconds of a long duration."""
    size = abs(duration)
    fraction = f".{size.microseconds:06}" if size.microseconds else ""
    return f"{'-' if duration.days < 0 else ''}P{size.days}DT{size.seconds}{fraction}S"


def _read_duration(text: str) -> timedelta:
    if (match := _DURATION.fullmatch(text)) is None:
        raise ValueError("expected a duration such as P1DT30S")
    size = timedelta(*map(int, match.groups("0")[1:]))
    return -size if match[1] else size


def _write_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _read_base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


TEXT_FORMS: dict[type, TextForm] = {
    date: TextForm(lambda value: value.isoformat(), date.fromisoformat),
    datetime: TextForm(datetime.isoformat, _read_datetime),
    time: TextForm(time.isoformat, time.fromisoformat),
    timedelta: TextForm(_write_duration, _read_duration),
    bytes: TextForm(_write_base64, _read_base64),
    bytearray: TextForm(_write_base64, lambda text: bytearray(_read_base64(text))),
    UUID: TextForm(str, UUID),
    Decimal: TextForm(str, Decimal),
    # `Fraction("1e999999999")` would compute for hours. A whole one keeps its slash, to differ from a `Decimal`.
    Fraction: TextForm(
        lambda value: f"{value.numerator}/{value.denominator}", lambda text: Fraction(*map(int, text.split("/")))
    ),
    **dict.fromkeys([Path, PurePath, ZoneInfo], TextForm(str)),
    **dict.fromkeys([IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network], TextForm(str)),
}
TEXT_IN_1_0 = (date, datetime, time, UUID, Decimal, bytes, Path)


def text_class(kind: Any) -> type | None:
    """The nearest of its classes that has a text form."""
    return next((base for base in getattr(kind, "__mro__", ()) if base in TEXT_FORMS), None)


def tag(kind: type) -> str | None:
    """The key under which a value of this class is stored where a bare string or number would be misread."""
    if issubclass(kind, str | int | float):
        return None
    named = kind if issubclass(kind, Enum) else text_class(kind)
    return None if named is None else f"{RESERVED_PREFIX}{named.__name__}"


def untagged(value: Any, key: str | None) -> Any:
    return value[key] if type(value) is dict and value.keys() == {key} else value
