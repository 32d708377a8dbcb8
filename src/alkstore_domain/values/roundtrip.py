"""Whether a value comes back as it went in, and if not, why."""

from collections import abc
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import cattrs
from cattrs.v import format_exception

from alkstore_domain.errors import CodecError
from alkstore_domain.values.annotations import find_unresolvable
from alkstore_domain.values.records import field_values, is_pydantic, is_record, typed_fields


def describe_mismatch(error: Exception) -> str:
    def describe(cause: BaseException, type_: type | None) -> str:
        return str(cause) if isinstance(cause, ValueError) else format_exception(cause, type_)

    return "; ".join(cattrs.transform_error(error, format_exception=describe))


def check_unresolvable(type_: Any, given: Any, restored: Any) -> None:
    """Where an annotation cannot be resolved, it may name a class that the value needs. So nothing may change."""
    if (reason := find_unresolvable(type_)) is not None and not _is_unchanged(given, restored):
        raise CodecError(f"{reason}, so only plain JSON values can be stored; make it a type that exists at run time")


class Change(NamedTuple):
    """Where a value would change, and how. It names types and never values, which may be secrets."""

    what: str
    path: str = ""

    def __str__(self) -> str:
        return f"{self.what} @ ${self.path}"


def round_trips(given: Any, restored: Any) -> bool:
    return find_change(given, restored) is None


def find_change(given: Any, restored: Any) -> Change | None:
    """A collection may come back as another kind, and a dict as a class with those fields. Nothing else may change."""
    kind, other = type(given), type(restored)
    with suppress(AttributeError):  # a record compares a field with `init=False` that is not set
        if given == restored:
            return None
    if is_record(kind) or is_pydantic(kind):
        if kind is other:
            return _find_in_fields(given, restored)
    elif isinstance(given, abc.Mapping):
        if isinstance(restored, abc.Mapping):
            return _find_in_parts(given, restored, "[{!r}]")
        # A model ignores unknown keys, so one whose fields all have defaults would swallow any dict.
        is_spelled = is_record(other) or (is_pydantic(other) and (restored.model_fields_set or not given))
        if is_spelled and all(isinstance(key, str) for key in given):
            return None
    elif _is_collection(given) and _is_collection(restored):
        if isinstance(restored, abc.Set):
            if all(item in restored for item in given):
                return None
        elif len(given) == len(restored):
            return _find_in_parts(dict(enumerate(given)), dict(enumerate(restored)), "[{}]")
    # These can differ from their own copy: a time in a repeated hour, a NaN, a class with no equality.
    elif kind is other and (isinstance(given, datetime | time | Decimal) or not _has_equality(kind)):
        return None
    return Change(f"{kind.__name__} would come back as {'a different ' if kind is other else ''}{other.__name__}")


def _find_in_fields(given: Any, restored: Any) -> Change | None:
    kind: Any = type(given)
    if not is_record(kind):
        return _find_in_parts(dict(given), dict(restored), ".{}")
    before, after = field_values(given), field_values(restored)
    for field in typed_fields(kind):
        if field.name in before:
            check_unresolvable(field.type, before[field.name], after.get(field.name))
    return _find_in_parts(before, after, ".{}")


def _find_in_parts(given: abc.Mapping[Any, Any], restored: abc.Mapping[Any, Any], step: str) -> Change | None:
    for key, item in given.items():
        change = find_change(item, restored[key]) if key in restored else Change("this key would not come back")
        if change is not None:
            return Change(change.what, step.format(key) + change.path)
    return None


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
