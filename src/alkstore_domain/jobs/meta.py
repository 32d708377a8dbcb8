"""A job's `meta`: a few labels that travel beside its payload."""

import json
from collections.abc import Mapping
from typing import TypeAlias

from returns.result import Failure, Success

from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.errors import CodecError
from alkstore_domain.values.codec import Codec

Scalar: TypeAlias = str | int | float | bool | None

MAX_META_BYTES = 8 * 1024


def encode_meta(label: str, meta: object) -> Decision[str | None]:
    if not isinstance(meta, Mapping):
        return invalid(f"{label} must be a dict, not {type(meta).__name__}")
    for key, value in meta.items():
        if not isinstance(key, str):
            return invalid(f"the keys of {label} must be strings, not {type(key).__name__}")
        if not isinstance(value, Scalar):
            return invalid(f"{label}[{key!r}] must be a str, a number, a bool or None, not {type(value).__name__}")
    match Codec[object]().encode(meta):
        case Success(text) if len(text) <= MAX_META_BYTES:
            return Success(text if meta else None)
        case Failure(CodecError() as error):
            return invalid(f"{label} is not JSON: {error}")
    return invalid(f"{label} must be at most {MAX_META_BYTES} bytes encoded; put larger data in the payload")


def read_meta(text: str | None) -> dict[str, Scalar]:
    return {} if text is None else dict(json.loads(text))
