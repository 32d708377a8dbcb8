"""Payloads to and from compact, ASCII-escaped JSON.

`json` and cattrs refuse by raising, at any depth, and so does the code around them in this package. The functions that
other packages call are marked `@refusing`, and return a `Decision`. The exceptions are those named `load…`, which
raise, because they decode for a property or for the executor.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, Generic, NoReturn, TypeVar, cast

import cattrs
from attrs import field, frozen
from returns.result import safe

from alkstore_domain.errors import AlkstoreError, CodecError, InvalidArgument, PayloadTooLarge
from alkstore_domain.values import annotations
from alkstore_domain.values.converter import STRICT, dump_model_by_field_name
from alkstore_domain.values.records import is_pydantic
from alkstore_domain.values.roundtrip import check_unresolvable, describe_mismatch, find_change
from alkstore_domain.values.text_forms import tag
from alkstore_domain.values.unions import structure_leniently

T = TypeVar("T")

MAX_PAYLOAD_BYTES = 16 * 1024 * 1024
# Far inside the recursion limit, so that what one process writes, any other can read.
MAX_NESTING = 100

_SEPARATOR = "\0"
_STRINGS = frozenset({str})
_SCALARS = frozenset({str, int, float, bool, type(None)})

refusing = safe((AlkstoreError,))


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_from_json = json.JSONDecoder(parse_constant=_refuse_constant).raw_decode


def to_text(plain: object) -> str:
    try:
        text = _to_json(plain)
    except ValueError as error:
        raise CodecError(f"cannot encode the payload: {error}") from error
    if len(text) > MAX_PAYLOAD_BYTES:
        raise PayloadTooLarge(
            f"the payload is {len(text)} bytes encoded, over the limit of {MAX_PAYLOAD_BYTES};"
            " store the data elsewhere and send a reference"
        )
    if "\\ud" in text and from_text(text) != plain:
        raise CodecError("a string in the payload has the two halves of a surrogate pair, which JSON would join")
    return text


def to_texts(plains: list[object]) -> list[str]:
    """Starting the encoder costs as much as a small payload does, so this encodes one list and splits it."""
    spaced: list[object] = [_SEPARATOR] * (2 * len(plains) - 1)
    spaced[::2] = plains
    with suppress(ValueError):
        text = _to_json(spaced)
        texts = text[1:-1].split(f",{_to_json(_SEPARATOR)},")
        # There are more parts if a payload holds the separator. `to_text` makes the other two checks for each payload.
        if len(texts) == len(plains) and len(text) <= MAX_PAYLOAD_BYTES and "\\ud" not in text:
            return texts
    return list(map(to_text, plains))


def _is_flat(value: Any) -> bool:
    return (
        type(value) is dict and _SCALARS.issuperset(map(type, value.values())) and _STRINGS.issuperset(map(type, value))
    )


def from_text(text: str) -> object:
    try:
        plain, end = _from_json(text)  # what we store is compact, and `decode` takes as long to look for spaces
        if end != len(text):
            raise ValueError(f"there is more after column {end}")
    except (ValueError, RecursionError) as error:
        raise CodecError(f"the stored payload is not valid JSON: {error}") from error
    return plain


def each_payload(payloads: Iterable[T]) -> Iterable[T]:
    if type(payloads) is not tuple and (
        isinstance(payloads, str | bytes | Mapping) or not isinstance(payloads, Iterable)
    ):
        raise InvalidArgument(f"payloads must be a list or another iterable of them, not {type(payloads).__name__}")
    return payloads


@frozen
class Codec(Generic[T]):
    converter: cattrs.BaseConverter = STRICT
    type: Any = field(default=None, converter=annotations.resolve)

    def leaves_alone(self, value: object) -> bool:
        """Whether this value, and any other of its type, is encoded and decoded as itself."""
        return type(value) in _SCALARS and (
            self.type is None or (type(value) is self.type and self.converter is STRICT)
        )

    def untyped(self) -> "Codec[Any]":
        return Codec(self.converter)

    @refusing
    def encode(self, value: T) -> str:
        return to_text(self.to_plain(value))

    @refusing
    def encode_all(self, values: Iterable[T]) -> list[str]:
        if type(values) is list and len(values) > 1:  # a generator may change a value once it has yielded it
            return to_texts(list(map(self.to_plain, values)))
        return [to_text(self.to_plain(value)) for value in each_payload(values)]

    def load(self, text: str) -> T:
        """Raises `CodecError` and returns no `Decision`, for properties such as `Job.payload` that decode when read."""
        plain: Any = from_text(text)
        return plain if self.type is None else self.from_plain(plain)

    @refusing
    def decode(self, text: str) -> T:
        return self.load(text)

    @refusing
    def restore(self, plain: object) -> T:
        return self.from_plain(plain)

    def to_plain(self, value: T) -> object:
        """The value in JSON's own types. One that would not come back as it is, is refused."""
        if (self.type is None and _is_flat(value)) or self.leaves_alone(value):
            return value
        try:
            return self._checked(value, _Simplifier(self.converter))
        except CodecError:
            if self.type is not None:
                with suppress(CodecError):
                    return self._checked(value, _Simplifier(self.converter, tagged=True))
            raise

    def _checked(self, value: T, simplifier: "_Simplifier") -> object:
        try:
            plain = simplifier.plain(value, MAX_NESTING, self.type is not None)
            if self.type is not None:
                restored = self.from_plain(plain)
                check_unresolvable(self.type, value, restored)
                if change := find_change(value, restored):
                    raise CodecError(f"the payload does not fit {self._type_name()}: {change}")
        except AlkstoreError:
            raise
        except Exception as error:
            raise CodecError(f"cannot encode the payload: {error}") from error
        return plain

    def from_plain(self, plain: object) -> T:
        if self.type is None or self.leaves_alone(plain):
            return cast(T, plain)
        if isinstance(self.type, annotations.Reference) and annotations.find_unresolvable(self.type):
            return cast(T, plain)  # here too, for a converter that is not from `make_converter`
        with suppress(Exception):
            return cast(T, self.converter.structure(plain, self.type))
        try:
            return cast(T, structure_leniently(self.converter, plain, self.type))
        except Exception as error:
            raise CodecError(f"the payload does not fit {self._type_name()}: {describe_mismatch(error)}") from error

    def _type_name(self) -> str:
        return self.type.__qualname__ if isinstance(self.type, type) else str(self.type)


class _Simplifier:
    """Puts a value into JSON's types, whatever its annotation. `typed` says that a reader can restore a dict's keys."""

    __slots__ = ("_converter", "_tagged")

    def __init__(self, converter: cattrs.BaseConverter, tagged: bool = False) -> None:
        self._converter = converter
        self._tagged = tagged

    def plain(self, value: Any, depth: int, typed: bool) -> object:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if depth == 0:
            raise CodecError(f"the payload has a cycle, or nests deeper than {MAX_NESTING} levels")
        if kind is dict:
            if _is_flat(value):
                return value
            plain = {
                key if type(key) is str else self._key(key, typed): (
                    item if type(item) in _SCALARS else self.plain(item, depth - 1, typed)
                )
                for key, item in value.items()
            }
            if len(plain) != len(value):
                raise CodecError("two keys of a dict in the payload are the same as JSON strings")
            return plain
        if kind is list or kind is tuple:
            return [item if type(item) in _SCALARS else self.plain(item, depth - 1, typed) for item in value]
        if isinstance(value, Mapping):
            return self.plain(dict(value), depth, typed)
        if self._tagged and is_pydantic(kind):
            return self.plain(dump_model_by_field_name(value), depth, typed)
        simpler = self._unstructure(value)
        if self._tagged and (key := tag(kind)) is not None:
            simpler = {key: simpler}
        return self.plain(simpler, depth, typed=True)

    def _unstructure(self, value: Any) -> object:
        for converter in (self._converter, STRICT):
            simpler = converter.unstructure(value)
            if type(simpler) is not type(value):
                return simpler
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
        # The base class's own method, since a subclass may print as something else or return itself.
        for base, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if isinstance(value, base):
                return exact(cast(Any, value))
        raise CodecError(
            f"cannot encode a {type(value).__qualname__}; use JSON's types, a dataclass, an attrs class or a"
            " Pydantic model, or register a hook on the store's converter. For an ORM's row give its id, and for"
            " lazy text its str()"
        )

    def _key(self, key: object, typed: bool) -> str:
        plain = _Simplifier(self._converter).plain(key, 1, typed)  # a key has no room for a tag
        if isinstance(plain, str):
            return plain
        if typed and type(plain) in _SCALARS:
            return _to_json(plain)
        raise CodecError(
            f"the dict key {key!r} would come back as a str; use str keys, or a handle with type=dict[int, ...]"
        )
