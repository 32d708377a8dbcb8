"""Whether a payload comes back as it went in."""

from collections import abc
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from alkstore_domain.converter import is_pydantic, is_record, record_fields


def survives(given: Any, restored: Any) -> bool:
    """A tuple may come back as a list, and a dict as the class that it spells. Nothing else may change."""
    kind = type(given)
    if given == restored:
        return True
    if is_record(kind):
        return kind is type(restored) and survives(record_fields(given), record_fields(restored))
    if is_pydantic(kind):
        return kind is type(restored) and survives(dict(given), dict(restored))
    if isinstance(given, abc.Mapping):
        if not isinstance(restored, abc.Mapping):
            return is_record(type(restored)) or is_pydantic(type(restored))
        return all(key in restored and survives(item, restored[key]) for key, item in given.items())
    if _is_collection(given) and _is_collection(restored):
        if isinstance(restored, abc.Set):
            return all(item in restored for item in given)
        return len(given) == len(restored) and all(map(survives, given, restored))
    # These can differ from their own copy: a time in a repeated hour, a NaN, a class with no equality.
    return kind is type(restored) and (isinstance(given, datetime | time | Decimal) or not _has_equality(kind))


def _is_collection(value: object) -> bool:
    return isinstance(value, abc.Sequence | abc.Set) and not isinstance(value, str | bytes)


def _has_equality(kind: type) -> bool:
    return any("__eq__" in vars(base) for base in kind.__mro__[:-1])
