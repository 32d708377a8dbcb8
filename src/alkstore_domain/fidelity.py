"""Whether a value comes back as it went in, and if not, why."""

from collections import abc
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

import cattrs
from cattrs.v import format_exception

from alkstore_domain.annotations import find_unresolvable
from alkstore_domain.errors import CodecError
from alkstore_domain.records import field_values, is_pydantic, is_record, typed_fields


def describe_mismatch(error: Exception) -> str:
    def describe(cause: BaseException, type_: type | None) -> str:
        return str(cause) if isinstance(cause, ValueError) else format_exception(cause, type_)

    return "; ".join(cattrs.transform_error(error, format_exception=describe))


def check_unresolvable(type_: Any, given: Any, restored: Any) -> None:
    """Where an annotation cannot be resolved, it may name a class that the value needs. So nothing may change."""
    if (reason := find_unresolvable(type_)) is not None and not _is_unchanged(given, restored):
        raise CodecError(f"{reason}, so only plain JSON values can be stored; make it a type that exists at run time")


def survives(given: Any, restored: Any) -> bool:
    """A collection may come back as another kind, and a dict as the class that it spells. Nothing else may change."""
    kind = type(given)
    try:
        if given == restored:
            return True
    except AttributeError:  # a record compares a field with `init=False` that is not set
        pass
    if is_record(kind):
        return kind is type(restored) and _fields_survive(kind, field_values(given), field_values(restored))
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


def _fields_survive(kind: type, given: dict[str, Any], restored: dict[str, Any]) -> bool:
    for field in typed_fields(kind):
        if (name := field.name) in given:
            check_unresolvable(field.type, given[name], restored.get(name))
            if name not in restored or not survives(given[name], restored[name]):
                return False
    return True


def _is_unchanged(given: Any, restored: Any) -> bool:
    if given != restored:
        return False
    if isinstance(given, dict):
        return all(map(_is_unchanged, given.values(), restored.values()))
    if isinstance(given, list):
        return all(map(_is_unchanged, given, restored))
    return isinstance(given, Enum) == isinstance(restored, Enum)  # a `StrEnum` is equal to its value


def _is_collection(value: object) -> bool:
    return isinstance(value, abc.Sequence | abc.Set) and not isinstance(value, str | bytes | bytearray)


def _has_equality(kind: type) -> bool:
    return any("__eq__" in vars(base) for base in kind.__mro__[:-1])
