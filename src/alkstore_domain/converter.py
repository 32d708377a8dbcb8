"""A cattrs converter that never coerces. The defaults turn None into "None", and 3.9 into 3."""

import base64
import dataclasses
import json
from collections import abc, deque
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID

import attrs
import cattrs
from cattrs.cols import is_namedtuple, namedtuple_structure_factory
from cattrs.gen import make_dict_structure_fn, override
from cattrs.v import format_exception

_Hook: TypeAlias = Callable[[Any, Any], Any]


def _parse_datetime(text: str) -> datetime:
    if len(text) <= len("1970-01-01"):
        raise ValueError("expected a datetime, got a date")
    return datetime.fromisoformat(text)


_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    date: (lambda value: value.isoformat(), date.fromisoformat),
    datetime: (datetime.isoformat, _parse_datetime),
    time: (time.isoformat, time.fromisoformat),
    UUID: (str, UUID),
    Decimal: (str, Decimal),
    bytes: (
        lambda value: base64.b64encode(value).decode(),
        lambda text: base64.b64decode(text, validate=True),
    ),
}
_SEQUENCES = (list, tuple, set, frozenset, deque, abc.Sequence, abc.MutableSequence, abc.Set, abc.MutableSet)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


class _Mismatch(TypeError):
    pass


def make_converter() -> cattrs.Converter:
    """A new converter with alkstore's rules. Add your own hooks, and pass it as `converter=`."""
    converter = cattrs.Converter()
    _check_shapes(converter)
    # One level at a time, so that the codec sees each value as it is and not as its annotation would have it.
    converter.register_unstructure_hook_func(is_record, record_fields)
    converter.register_unstructure_hook_func(lambda type_: type_ in (set, frozenset, deque), list)
    for kind in (str, int, bool, NoneType):
        converter.register_structure_hook(kind, _expect)
    converter.register_structure_hook(float, _float)
    converter.register_structure_hook(Enum, _enum)
    for kind, (to_text, from_text) in _AS_TEXT.items():
        converter.register_unstructure_hook(kind, to_text)
        converter.register_structure_hook(kind, _parsing(from_text))
    converter.register_structure_hook_func(lambda type_: _origin(type_) is Literal, _literal)
    converter.register_structure_hook_factory(lambda type_: _origin(type_) in _MAPPINGS, _mapping)
    converter.register_structure_hook_factory(lambda type_: _origin(type_) in (Union, UnionType), _union)
    converter.register_unstructure_hook_func(is_pydantic, _dump_model)
    converter.register_structure_hook_func(is_pydantic, _load_model)
    return converter


def describe_mismatch(error: Exception) -> str:
    def describe(cause: BaseException, type_: type | None) -> str:
        return str(cause) if isinstance(cause, _Mismatch | ValueError) else format_exception(cause, type_)

    return "; ".join(cattrs.transform_error(error, format_exception=describe))


def _check_shapes(converter: cattrs.Converter) -> None:
    """Without these, "abc" is a list of three strings, and any class whose fields all have defaults."""
    converter.register_structure_hook_factory(is_record, _record)
    converter.register_structure_hook_factory(
        is_typeddict, lambda type_: _checking(dict, converter.gen_structure_typeddict(type_))
    )
    converter.register_structure_hook_factory(
        is_namedtuple, lambda type_: _checking(list, namedtuple_structure_factory(type_, converter))
    )
    converter.register_structure_hook_factory(lambda type_: _origin(type_) in _SEQUENCES, _sequence)


def _origin(type_: Any) -> Any:
    return get_origin(type_) or type_


def is_record(type_: Any) -> bool:
    return attrs.has(_origin(type_)) or dataclasses.is_dataclass(_origin(type_))


def record_fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in _fields(type(record))}


def _fields(kind: Any) -> list[Any]:
    return [field for field in (attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind)) if field.init]


def _record(type_: Any, converter: cattrs.Converter) -> _Hook:
    """cattrs resolves an annotation that is a string, but not a string inside one, as in `list["Node"]`."""
    unresolved = [f.name for f in _fields(_origin(type_)) if get_args(f.type) and "'" in repr(f.type)]
    hints = get_type_hints(_origin(type_), include_extras=True) if unresolved else {}

    def resolved(name: str) -> Any:
        return override(struct_hook=lambda value, _: converter.structure(value, hints[name]))

    return _checking(dict, make_dict_structure_fn(type_, converter, **{name: resolved(name) for name in unresolved}))


def _expect(value: Any, kind: type) -> Any:
    if type(value) is kind:
        return value
    for base in (str, int):
        if kind is not bool and issubclass(kind, base) and type(value) is base:
            return kind(value)
    raise _Mismatch(f"expected {kind.__name__}, got {type(value).__name__}")


def _checking(kind: type, hook: _Hook) -> _Hook:
    return lambda value, type_: hook(_expect(value, kind), type_)


def _parsing(parse: Callable[[str], Any]) -> _Hook:
    return lambda value, _: parse(_expect(value, str))


def _float(value: Any, kind: type) -> Any:
    return kind(value if type(value) is int else _expect(value, float))


def _enum(value: Any, kind: type[Enum]) -> Enum:
    member = kind(tuple(value) if type(value) is list else value)
    if isinstance(value, bool | float) and type(value) is not type(member.value):
        raise _Mismatch(f"{value!r} is not a valid {kind.__name__}")
    return member


def _literal(value: Any, type_: Any) -> Any:
    for option in get_args(type_):
        stored = option.value if isinstance(option, Enum) else option
        if type(stored) is type(value) and stored == value:
            return option
    raise _Mismatch(f"expected one of {get_args(type_)}")


def _sequence(type_: Any, converter: cattrs.Converter) -> _Hook:
    origin, members = _origin(type_), get_args(type_) or (Any, ...)
    concrete = origin if origin in (tuple, set, frozenset, deque) else set if issubclass(origin, abc.Set) else list
    fixed_length = origin is tuple and members[-1] is not ...

    def structure(value: Any, _: Any) -> Any:
        items = _expect(value, list)
        if fixed_length and len(items) != len(members):
            raise _Mismatch(f"expected {len(members)} items, got {len(items)}")
        return concrete(map(converter.structure, items, members if fixed_length else members[:1] * len(items)))

    return structure


def _mapping(type_: Any, converter: cattrs.Converter) -> _Hook:
    key_type, item_type = get_args(type_) or (Any, Any)

    def key(text: str) -> Any:
        try:
            return converter.structure(text, key_type)
        except (TypeError, ValueError):  # JSON's keys are strings, so a number was stored as its text
            return converter.structure(json.loads(text), key_type)

    return _checking(
        dict,
        lambda value, _: {key(text): converter.structure(item, item_type) for text, item in value.items()},
    )


def _union(type_: Any, converter: cattrs.Converter) -> _Hook:
    members = get_args(type_)

    def structure(value: Any, _: Any) -> Any:
        fits, reasons = [], []
        for member in members:
            try:
                fits.append(converter.structure(value, member))
            except Exception as error:
                reasons.append(describe_mismatch(error))
        if not fits:
            raise _Mismatch(f"fits no member of {type_} ({'; '.join(reasons)})")
        if any(other != fits[0] for other in fits[1:]) and {type(fit) for fit in fits} != {int, float}:
            raise _Mismatch(f"fits several members of {type_}; give each class a Literal tag field")
        return next((fit for fit in fits if type(fit) is type(value)), fits[0])

    return structure


def is_pydantic(type_: Any) -> bool:
    return isinstance(type_, type) and hasattr(type_, "model_validate_json") and hasattr(type_, "model_dump")


def _dump_model(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, round_trip=True)


def _load_model(value: Any, model: Any) -> Any:
    # Only in its JSON mode is Pydantic both strict and able to read a date from a string.
    return model.model_validate_json(json.dumps(value), strict=True)


STRICT = make_converter()
