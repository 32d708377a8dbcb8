"""One view of the fields of dataclasses and attrs classes, which we call records."""

import dataclasses
from functools import cache
from typing import Any, Final

import attrs

from alkstore_domain.values.annotations import field_type, origin_of


def is_record(type_: Any) -> bool:
    kind = origin_of(type_)
    return isinstance(kind, type) and (attrs.has(kind) or dataclasses.is_dataclass(kind))


def is_pydantic(type_: Any) -> bool:
    return isinstance(type_, type) and hasattr(type_, "model_validate_json") and hasattr(type_, "model_dump")


@cache
def fields(kind: Any) -> tuple["attrs.Attribute[Any]", ...]:
    """The fields that make up the value. One that is neither passed to `__init__` nor compared is a cache."""
    every = attrs.fields(kind) if attrs.has(kind) else map(_as_attribute, dataclasses.fields(kind))
    return tuple(field for field in every if field.init or field.eq)


@cache
def typed_fields(type_: Any) -> tuple["attrs.Attribute[Any]", ...]:
    """The same, with their annotations resolved. The class may be generic."""
    resolved: Any = (field.evolve(type=field_type(type_, field.name, field.type)) for field in fields(origin_of(type_)))
    return tuple(field.evolve(type=type(field.default)) if field.type is Final else field for field in resolved)


def field_values(record: Any) -> dict[str, Any]:
    """A field with `init=False` is left out until it is set."""
    kind: Any = type(record)
    names = (field.name for field in fields(kind) if field.init or hasattr(record, field.name))
    return {name: getattr(record, name) for name in names}


@attrs.define
class _Template:
    """attrs has no public constructor for an `Attribute`, so a dataclass's are evolved from this one's."""

    field: Any


def _as_attribute(field: Any) -> Any:
    default: Any = attrs.NOTHING if field.default is dataclasses.MISSING else field.default
    if field.default_factory is not dataclasses.MISSING:
        default = attrs.Factory(field.default_factory)
    return attrs.fields(_Template).field.evolve(
        name=field.name, alias=field.name, type=field.type, default=default, init=field.init, eq=field.compare
    )
