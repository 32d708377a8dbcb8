"""A cattrs converter that never coerces. The defaults turn None into "None", 3.9 into 3, and "abc" into a list."""

import copy
import json
import sys
from collections import Counter, OrderedDict, abc, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from enum import Enum
from functools import cache
from types import GenericAlias, NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args

import cattrs
from cattrs.gen import make_dict_structure_fn_from_attrs

from alkstore_domain.validation import RESERVED_PREFIX
from alkstore_domain.values import annotations
from alkstore_domain.values.annotations import field_type, origin_of, qualifier
from alkstore_domain.values.records import field_values, fields, is_pydantic, is_record, typed_fields
from alkstore_domain.values.roundtrip import round_trips
from alkstore_domain.values.text_forms import TEXT_FORMS, TEXT_IN_1_0, tag, text_class, untagged
from alkstore_domain.values.unions import note_newer_type, union_hook

_Hook: TypeAlias = Callable[[Any, Any], Any]

_SEQUENCES: dict[Any, type] = {
    **{kind: kind for kind in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys([abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
}
_MAPPINGS = {dict: dict, abc.Mapping: dict, abc.MutableMapping: dict, OrderedDict: OrderedDict, Counter: Counter}
_BY_FIELD_NAME = f"{RESERVED_PREFIX}fields"


def make_converter() -> cattrs.Converter:
    """A new converter with alkstore's rules. Add your own hooks, and pass it as `converter=`."""
    converter = cattrs.Converter()
    # One level at a time, so that the codec sees each value as it is and not as its annotation would have it.
    converter.register_unstructure_hook_func(is_record, _dump_record)
    converter.register_unstructure_hook_func(lambda kind: kind in (set, frozenset, deque) or _is_namedtuple(kind), list)
    converter.register_unstructure_hook_func(is_pydantic, _dump_model)
    converter.register_unstructure_hook_factory(_has_text_form, lambda kind: _text_form(kind).write)

    for predicate, factory in [
        (_is_pydantic_constraint, _pydantic_constraint),
        (_has_text_form, lambda kind, _: _from_text),
        (is_record, _record),
        (_is_typeddict, _typeddict),
        (_is_namedtuple, _namedtuple),
        (is_pydantic, lambda type_, _: _load_model),
        (annotations.is_indirect, _indirect),
        (lambda type_: qualifier(type_) in ("Required", "NotRequired", "ReadOnly"), _qualified),
        (lambda type_: origin_of(type_) is Literal, lambda type_, _: _literal),
        (lambda type_: origin_of(type_) in _SEQUENCES, _sequence),
        (lambda type_: origin_of(type_) in _MAPPINGS, _mapping),
        (lambda type_: origin_of(type_) in (Union, UnionType), union_hook),
    ]:
        converter.register_structure_hook_factory(predicate, factory)

    for scalar in (str, int, bool, NoneType):
        converter.register_structure_hook(scalar, _expect)
    converter.register_structure_hook(float, _float)
    converter.register_structure_hook(Enum, _enum)
    # A hook for a class outranks any hook with a predicate. A user's hook of either kind beats the other text forms.
    for kind in TEXT_IN_1_0:
        converter.register_unstructure_hook(kind, TEXT_FORMS[kind].write)
        converter.register_structure_hook(kind, _from_text)
    return converter


# Scalars


def _expect(value: Any, kind: type) -> Any:
    if type(value) is kind:
        return value
    for base in (str, int):
        if kind is not bool and issubclass(kind, base) and type(value) is base:
            return kind(value)
    raise ValueError(f"expected {kind.__name__}, got {type(value).__name__}")


def _float(value: Any, kind: type) -> Any:
    return kind(value if type(value) is int else _expect(value, float))


def _has_text_form(kind: Any) -> bool:
    return text_class(kind) is not None


def _text_form(kind: type) -> Any:
    return TEXT_FORMS[text_class(kind) or kind]


def _from_text(value: Any, kind: type) -> Any:
    text = value if type(value) is str else untagged(value, tag(kind))
    if type(text) is not str:
        raise ValueError(f"expected {kind.__name__}, got {type(text).__name__}")
    if not issubclass(kind, TEXT_IN_1_0):
        note_newer_type()
    return (_text_form(kind).read or kind)(text)


def _enum(value: Any, kind: type[Enum]) -> Enum:
    value = untagged(value, tag(kind))
    try:
        member = kind(tuple(value) if type(value) is list else value)
    except ValueError:
        for member in kind:
            if _has_text_form(type(member.value)) and _text_form(type(member.value)).write(member.value) == value:
                note_newer_type()
                return member
        raise
    if isinstance(value, bool | float) and type(value) is not type(member.value):
        raise ValueError(f"{value!r} is not a valid {kind.__name__}")
    return member


def _literal(value: Any, type_: Any) -> Any:
    for option in get_args(type_):
        stored, found = option, value
        if isinstance(option, Enum):
            stored, found = option.value, untagged(value, tag(type(option)))
        if type(stored) is type(found) and stored == found:
            return option
    raise ValueError(f"expected one of {get_args(type_)}")


# Collections. Each looks up the hooks of its members when it runs, so a type can contain itself.


def _sequence(type_: Any, converter: cattrs.Converter) -> _Hook:
    build, members = _SEQUENCES[origin_of(type_)], get_args(type_) or (Any, ...)
    fixed_length = build is tuple and members[-1] is not ...
    is_newer = origin_of(type_) in (abc.Collection, abc.Iterable)

    def structure(value: Any, _: Any) -> Any:
        items = _expect(value, list)
        if is_newer:
            note_newer_type()
        if fixed_length and len(items) != len(members):
            raise ValueError(f"expected {len(members)} items, got {len(items)}")
        return build(map(converter.structure, items, members if fixed_length else members[:1] * len(items)))

    return structure


def _mapping(type_: Any, converter: cattrs.Converter) -> _Hook:
    build = _MAPPINGS[origin_of(type_)]
    key_type, item_type, *_ = (*get_args(type_), int) if get_args(type_) else (Any, Any)  # `Counter[K]` counts in ints

    def key(text: str) -> Any:
        try:
            return converter.structure(text, key_type)
        except (TypeError, ValueError):  # JSON's keys are strings, so a number was stored as its text
            return converter.structure(json.loads(text), key_type)

    return lambda value, _: build(
        {key(text): converter.structure(item, item_type) for text, item in _expect(value, dict).items()}
    )


def _is_namedtuple(type_: Any) -> bool:
    return issubclass(origin_of(type_), tuple) and hasattr(origin_of(type_), "_fields")


def _namedtuple(type_: Any, converter: cattrs.Converter) -> _Hook:
    kind = origin_of(type_)
    written = {name: hint for base in kind.__mro__[::-1] for name, hint in annotations.own_annotations(base).items()}
    types = [field_type(type_, name, written.get(name, Any)) for name in kind._fields]
    as_tuple: Any = GenericAlias(tuple, tuple(types))
    return lambda value, _: kind(*converter.structure(value, as_tuple))


def _is_typeddict(type_: Any) -> bool:
    """Unlike `typing.is_typeddict`, this knows generic ones and those of `typing_extensions`."""
    return hasattr(origin_of(type_), "__required_keys__")


def _typeddict(type_: Any, converter: cattrs.Converter) -> _Hook:
    kind = origin_of(type_)
    types = {name: field_type(type_, name, hint) for name, hint in annotations.own_annotations(kind).items()}

    def is_required(name: str) -> bool:
        """`__required_keys__` overlooks a qualifier in an annotation that is a string."""
        if qualifier(types[name]) in ("Required", "NotRequired") or isinstance(types[name], annotations.Reference):
            return qualifier(types[name]) == "Required"
        return name in kind.__required_keys__

    required = set(filter(is_required, types))

    def structure(value: Any, _: Any) -> Any:
        if missing := required - _expect(value, dict).keys():
            raise ValueError(f"the key {min(missing)!r} is missing")
        return {name: converter.structure(item, types.get(name, Any)) for name, item in value.items()}

    return structure


def _qualified(type_: Any, converter: cattrs.Converter) -> _Hook:
    return lambda value, _: converter.structure(value, get_args(type_)[0])


def _indirect(type_: Any, converter: cattrs.Converter) -> _Hook:
    def structure(value: Any, _: Any) -> Any:
        try:
            target = annotations.follow(type_)
        except annotations.Unresolvable:
            note_newer_type()
            return value  # the writer has checked that it was plain JSON
        return converter.get_structure_hook(target)(value, target)

    return structure


# Classes


def _dump_record(record: Any) -> dict[str, Any]:
    """A field with `init=False` is stored unless the constructor gives it the same value again."""
    kind: Any = type(record)
    values = field_values(record)
    if late := [field for field in fields(kind) if not field.init and field.name in values]:
        with suppress(Exception):  # if there can be no second instance, every field is stored
            arguments = {str(field.alias): values[field.name] for field in fields(kind) if field.init}
            again = field_values(kind(**copy.deepcopy(arguments)))  # a constructor may change its arguments
            for field in late:
                value = values[field.name]
                if field.name in again and not _varies(field, value) and round_trips(value, again[field.name]):
                    del values[field.name]
    return values


def _varies(field: Any, value: Any) -> bool:
    """A default that is immutable needs a factory only if it varies, as `date.today` does."""
    has_factory = getattr(field.default, "takes_self", None) is False
    return has_factory and isinstance(value, str | int | float | date) and bool(value)


def _record(type_: Any, converter: cattrs.Converter) -> _Hook:
    kind = origin_of(type_)
    typed = list(typed_fields(type_))
    late: dict[str, Any] = {field.name: field.type for field in typed if not field.init}

    @cache  # made at first use, because a field may be of this very class
    def construct() -> _Hook:
        variables = {variable.__name__: Any for variable in getattr(kind, "__parameters__", ())}  # none is left
        return make_dict_structure_fn_from_attrs(typed, kind, converter, variables)

    def structure(value: Any, _: Any) -> Any:
        record = construct()(_expect(value, dict), kind)
        for name in late.keys() & value.keys():
            object.__setattr__(record, name, converter.structure(value[name], late[name]))  # it may be frozen
        return record

    return structure


def _dump_model(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, round_trip=True)


def dump_model_by_field_name(model: Any) -> Any:
    """For a model that does not read the aliases that it writes."""
    return {_BY_FIELD_NAME: model.model_dump(mode="json", by_alias=False, round_trip=True)}


def _load_model(value: Any, model: Any) -> Any:
    inner = untagged(value, _BY_FIELD_NAME)
    options = {} if inner is value else {"by_alias": False, "by_name": True}
    # Only in its JSON mode is Pydantic both strict and able to read a date from a string.
    return model.model_validate_json(json.dumps(inner), strict=True, **options)


def _is_pydantic_constraint(type_: Any) -> bool:
    """A class such as `AwareDatetime`, whose values are of a standard type."""
    return isinstance(type_, type) and type_.__module__ == "pydantic.types"


def _pydantic_constraint(type_: Any, _: cattrs.Converter) -> _Hook:
    adapter = sys.modules["pydantic"].TypeAdapter(type_)  # Pydantic is no dependency, but the user has imported it

    def structure(value: Any, _: Any) -> Any:
        note_newer_type()
        return adapter.validate_json(json.dumps(value), strict=True)

    return structure


STRICT = make_converter()
