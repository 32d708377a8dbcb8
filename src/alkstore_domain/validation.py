"""Checks of names, numbers and error text. Each returns the value to store, or raises."""

import re
import traceback
from collections.abc import Collection

from alkstore_domain.errors import InvalidArgument, InvalidName, ReservedName

RESERVED_PREFIX = "__alkstore_"
MAX_NAME_LENGTH = 255
ERROR_TEXT_BYTES = 16 * 1024
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def key(label: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidName(f"{label} must be a str, not {type(value).__name__}")
    if not 1 <= len(value) <= MAX_NAME_LENGTH:
        raise InvalidName(f"{label} must have 1 to {MAX_NAME_LENGTH} characters, not {len(value)}")
    if value.isspace():
        raise InvalidName(f"{label} must not be blank")
    if _UNSTORABLE.search(value):
        raise InvalidName(f"{label} must not hold NUL or a lone surrogate: {value!r}")
    return str.__str__(value)  # a str Enum is stored as its value


def name(label: str, value: object) -> str:
    checked = key(label, value)
    if checked.startswith(RESERVED_PREFIX):
        raise ReservedName(f"{label} {checked!r} starts with {RESERVED_PREFIX!r}, which is reserved")
    return checked


def integer(label: str, value: object, low: int = -INT64_MAX - 1, high: int = INT64_MAX) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise InvalidArgument(f"{label} must be an int, not {type(value).__name__}")
    if not low <= value <= high:
        raise InvalidArgument(f"{label} must be from {low} to {high}")
    return int(value)


def count(label: str, value: object) -> int:
    """How many rows to ask for. Less than none is none."""
    if not isinstance(value, int) or isinstance(value, bool):
        raise InvalidArgument(f"{label} must be an int, not {type(value).__name__}")
    return min(max(int(value), 0), INT32_MAX)


def no_other_options(others: Collection[str], known: Collection[str]) -> None:
    """A `TypeError`, as for any call with an unknown keyword."""
    for other in others:
        raise TypeError(f"there is no option {other!r}; the options are {', '.join(sorted(known))}")


def error_text(error: object) -> str:
    """Any error as text that both engines can store. This never fails: a failure must be recordable."""
    try:
        if isinstance(error, BaseException):
            text = "".join(traceback.format_exception(error)).rstrip()
        else:
            text = str(error)
    except BaseException:  # even SystemExit, if that is what its __str__ or __notes__ raises
        text = f"<unprintable {type(error).__name__}>"
    encoded = str.replace(text, "\0", "\\x00").encode(errors="backslashreplace")
    # A traceback ends with what went wrong, so that is the end to keep.
    kept = encoded[-ERROR_TEXT_BYTES:] if isinstance(error, BaseException) else encoded[:ERROR_TEXT_BYTES]
    return kept.decode(errors="ignore")
