"""One view of the fields of dataclasses and attrs classes, which we call records."""

import dataclasses
from functools import cache
from typing import Any

import attrs

from alkstore_domain.annotations import origin_of


def is_record(type_: Any) -> bool:
    kind = origin_of(type_)
    return isinstance(kind, type) and (attrs.has(kind) or dataclasses.is_dataclass(kind))


def is_pydantic(type_: Any) -> bool:
    return isinstance(type_, type) and hasattr(type_, "model_validate_json") and hasattr(type_, "model_dump")


@cache
def fields(kind: Any) -> tuple["attrs.Attribute[Any]", ...]:
    """The fields that make up the value. One that is neither passed to `__init__` nor compared is a cache."""
    if not attrs.has(kind):
        described = {field.name: _as_attrs_field(field) for field in dataclasses.fields(kind)}
        kind = attrs.make_class("Fields", described, init=False, repr=False, eq=False, kw_only=True)
    return tuple(field for field in attrs.fields(kind) if field.init or field.eq)


def field_values(record: Any) -> dict[str, Any]:
    """A field with `init=False` is left out until it is set."""
    kind: Any = type(record)
    names = (field.name for field in fields(kind) if field.init or hasattr(record, field.name))
    return {name: getattr(record, name) for name in names}


def _as_attrs_field(field: Any) -> Any:
    default: Any = attrs.NOTHING if field.default is dataclasses.MISSING else field.default
    if field.default_factory is not dataclasses.MISSING:
        default = attrs.Factory(field.default_factory)
    return attrs.field(default=default, init=field.init, eq=field.compare, alias=field.name, type=field.type)
