"""Checks of users' arguments. Each takes the argument's name and its value, and gives the value to store."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias, TypeVar

from returns.result import Failure, Success

from alkstore_domain.decisions import Decision, each, invalid
from alkstore_domain.errors import InvalidName, ReservedName
from alkstore_domain.units import DAY, MICROSECOND, SECOND, Micros, to_micros

T = TypeVar("T")

Check: TypeAlias = Callable[[str, Any], Decision[T]]

RESERVED_PREFIX = "__alkstore_"
MAX_NAME_LENGTH = 255
MAX_DURATION: Micros = 36_525 * DAY
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_INSTANTS = range(to_micros(datetime.min.replace(tzinfo=UTC)), to_micros(datetime.max.replace(tzinfo=UTC)) + 1)


def key(label: str, value: object) -> Decision[str]:
    if not isinstance(value, str):
        problem = f"must be a str, not {type(value).__name__}"
    elif not 1 <= len(value) <= MAX_NAME_LENGTH:
        problem = f"must have 1 to {MAX_NAME_LENGTH} characters, not {len(value)}"
    elif value.isspace():
        problem = "must not be blank"
    elif _UNSTORABLE.search(value):
        problem = f"must not hold NUL or a lone surrogate: {value!r}"
    else:
        return Success(str.__str__(value))  # a str Enum is stored as its value
    return Failure(InvalidName(f"{label} {problem}"))


def name(label: str, value: object) -> Decision[str]:
    """A `key` that is not one of alkstore's own."""

    def unreserved(text: str) -> Decision[str]:
        if text.startswith(RESERVED_PREFIX):
            return Failure(ReservedName(f"{label} {text!r} starts with {RESERVED_PREFIX!r}, which is reserved"))
        return Success(text)

    return key(label, value).bind(unreserved)


def names(label: str, each_label: str, values: object, check: Check[str] = name) -> Decision[list[str]]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return invalid(f"{label} must be a list of names, such as [{values!r}]")
    return each(check(each_label, value) for value in values)


def integer(label: str, value: object, low: int = -INT64_MAX - 1, high: int = INT64_MAX) -> Decision[int]:
    if not isinstance(value, int) or isinstance(value, bool):
        return invalid(f"{label} must be an int, not {type(value).__name__}")
    return Success(int(value)) if low <= value <= high else invalid(f"{label} must be from {low} to {high}")


def boolean(label: str, value: object) -> Decision[bool]:
    return Success(value) if isinstance(value, bool) else invalid(f"{label} must be True or False, not {value!r}")


def positive_integer(label: str, value: object) -> Decision[int]:
    return integer(label, value, 1, INT32_MAX)


def count(label: str, value: object) -> Decision[int]:
    """How many rows to ask for. A negative number asks for none."""
    if not isinstance(value, int) or isinstance(value, bool):
        return invalid(f"{label} must be an int, not {type(value).__name__}")
    return Success(min(max(int(value), 0), INT32_MAX))


def duration(label: str, value: object) -> Decision[Micros]:
    micros: float
    if isinstance(value, timedelta):
        micros = value // MICROSECOND
    elif isinstance(value, int | float) and not isinstance(value, bool):
        micros = value * SECOND
    else:
        return invalid(f"{label} must be seconds or a timedelta, not {type(value).__name__}")
    if not abs(micros) <= MAX_DURATION:  # NaN fails every comparison
        return invalid(f"{label} must be finite and at most 100 years")
    return Success(round(micros))


def positive_duration(label: str, value: object) -> Decision[Micros]:
    return _at_least(1, "at least a microsecond", label, value)


def nonnegative_duration(label: str, value: object) -> Decision[Micros]:
    return _at_least(0, "0 or more", label, value)


def _at_least(least: Micros, in_words: str, label: str, value: object) -> Decision[Micros]:
    return duration(label, value).bind(
        lambda micros: Success(micros) if micros >= least else invalid(f"{label} must be {in_words}, not {value!r}")
    )


def timeout_s(timeout: object) -> Decision[float]:
    """A `timeout=` in seconds. `None` is infinite, and a negative one is 0."""
    return Success(math.inf) if timeout is None else duration("timeout", timeout).map(lambda t: max(0, t) / SECOND)


def instant(label: str, value: object) -> Decision[Micros]:
    if not isinstance(value, datetime):
        return invalid(f"{label} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        return invalid(f"{label} is a naive datetime; give it a time zone, such as datetime.UTC")
    micros = to_micros(value)
    return Success(micros) if micros in _INSTANTS else invalid(f"{label} must fall in the years 1 to 9999 in UTC")


def optional(check: Check[T], label: str, value: object) -> Decision[T | None]:
    return Success(None) if value is None else check(label, value)


def no_other_options(given: Iterable[str], known: Collection[str], listed_last: Collection[str] = ()) -> None:
    """An unknown keyword is a mistake in the program, so it raises `TypeError`, as in any call."""
    for option in given:
        if option not in known:
            names = ", ".join(sorted(known, key=lambda name: (name in listed_last, name)))
            raise TypeError(f"there is no option {option!r}; the options are {names}")
