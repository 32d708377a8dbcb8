"""Payloads to and from compact, ASCII-escaped JSON."""

import json
from collections.abc import Mapping
from enum import Enum
from typing import Any, Generic, NoReturn, TypeVar, cast

import cattrs
from attrs import frozen

from alkstore_domain.converter import STRICT, describe_mismatch
from alkstore_domain.errors import AlkstoreError, CodecError, PayloadTooLarge
from alkstore_domain.fidelity import survives

T = TypeVar("T")

LARGEST_PAYLOAD = 16 * 1024 * 1024
# Far inside the recursion limit, so that what one process writes, any other can read.
DEEPEST_NESTING = 100

_STRINGS = frozenset({str})
_SCALARS = frozenset({str, int, float, bool, type(None)})


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


# `JSONEncoder.encode` builds this anew for each call, which takes longer than encoding a small payload.
_json_parts = vars(json.encoder)["c_make_encoder"](
    None, json.JSONEncoder().default, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, False
)
_from_json = json.JSONDecoder(parse_constant=_refuse_constant).raw_decode


def _to_json(plain: object) -> str:
    return "".join(_json_parts(plain, 0))


def to_text(plain: object) -> str:
    try:
        text = _to_json(plain)
    except ValueError as error:
        raise CodecError(f"cannot encode the payload: {error}") from error
    if len(text) > LARGEST_PAYLOAD:
        raise PayloadTooLarge(
            f"the payload is {len(text)} bytes encoded, over the limit of {LARGEST_PAYLOAD};"
            " store the data elsewhere and send a reference"
        )
    return text


def from_text(text: str) -> object:
    try:
        plain, end = _from_json(text)  # what we store is compact, and `decode` takes as long to look for spaces
        if end != len(text):
            raise ValueError(f"there is more after column {end}")
    except (ValueError, RecursionError) as error:
        raise CodecError(f"the stored payload is not valid JSON: {error}") from error
    return plain


@frozen
class Codec(Generic[T]):
    converter: cattrs.BaseConverter = STRICT
    type: Any = None

    def untyped(self) -> "Codec[Any]":
        return Codec(self.converter)

    def encode(self, value: T) -> str:
        return to_text(self.to_plain(value))

    def decode(self, text: str) -> T:
        return self.from_plain(from_text(text))

    def to_plain(self, value: T) -> object:
        """The value in JSON's own types. One that would not come back as it is, is refused."""
        try:
            plain = self._plain(value, DEEPEST_NESTING, self.type is not None)
            intact = self.type is None or survives(value, self.from_plain(plain))
        except AlkstoreError:
            raise
        except Exception as error:
            raise CodecError(f"cannot encode the payload: {error}") from error
        if not intact:
            raise CodecError(f"the payload does not fit {self._type_name()}: it would not come back as it is")
        return plain

    def from_plain(self, plain: object) -> T:
        if self.type is None or (type(plain) is self.type and self.converter is STRICT and self.type in _SCALARS):
            return cast(T, plain)
        try:
            return cast(T, self.converter.structure(plain, self.type))
        except Exception as error:
            raise CodecError(f"the payload does not fit {self._type_name()}: {describe_mismatch(error)}") from error

    def _type_name(self) -> str:
        return self.type.__qualname__ if isinstance(self.type, type) else str(self.type)

    def _plain(self, value: Any, depth: int, typed: bool) -> object:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if depth == 0:
            raise CodecError(f"the payload has a cycle, or nests deeper than {DEEPEST_NESTING} levels")
        if kind is dict:
            if _SCALARS.issuperset(map(type, value.values())) and _STRINGS.issuperset(map(type, value)):
                return value
            plain = {
                key if type(key) is str else self._key(key, typed): (
                    item if type(item) in _SCALARS else self._plain(item, depth - 1, typed)
                )
                for key, item in value.items()
            }
            if len(plain) != len(value):
                raise CodecError("two keys of a dict in the payload are the same as JSON strings")
            return plain
        if kind is list or kind is tuple:
            return [item if type(item) in _SCALARS else self._plain(item, depth - 1, typed) for item in value]
        if isinstance(value, Mapping):
            return self._plain(dict(value), depth, typed)
        return self._plain(self._unstructure(value), depth, typed=True)

    def _unstructure(self, value: Any) -> object:
        for converter in (self.converter, STRICT):
            simpler = converter.unstructure(value)
            if type(simpler) is not type(value):
                return simpler
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
        if isinstance(value, str | int | float):
            return _from_json(_to_json(value))
        raise CodecError(
            f"cannot encode a {type(value).__qualname__}; use JSON's types, a dataclass, an attrs class or a"
            " Pydantic model, or register a hook on the store's converter"
        )

    def _key(self, key: object, typed: bool) -> str:
        plain = self._plain(key, 1, typed)
        if isinstance(plain, str):
            return plain
        if typed and type(plain) in _SCALARS:
            return _to_json(plain)
        raise CodecError(
            f"the dict key {key!r} would come back as a str; use str keys, or a handle with type=dict[int, ...]"
        )
