"""Reads a union by trying each of its members.

cattrs' strategies need a tag of their own, or members that are all classes, so they cannot read every stored payload.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, get_args

import cattrs

from alkstore_domain.values.roundtrip import describe_mismatch

_LONGEST_REASON = 300


class _Verdict(NamedTuple):
    given: Any  # held so that its id is not reused
    restored: Any = None
    refusal: str | None = None
    is_newer: bool = False


# What each union has made of each list and dict, by its id. Without this, the work doubles at each level of nesting.
_verdicts: ContextVar[dict[tuple[int, Any], _Verdict] | None] = ContextVar("verdicts", default=None)
_bare_scalar_wins = ContextVar("bare_scalar_wins", default=False)
_read_newer_type = ContextVar("read_newer_type", default=False)


def note_newer_type() -> None:
    """Called by a hook for a type that 1.0 could not read. A union prefers its other members, as 1.0 would have."""
    _read_newer_type.set(True)


def structure_leniently(converter: cattrs.BaseConverter, plain: Any, type_: Any) -> Any:
    """Reads a string or number that fits several members as itself. A `UUID` beside `str` is stored with a tag.

    This is only for a payload that cannot be read otherwise, so that it changes the meaning of none that can.
    """
    token = _bare_scalar_wins.set(True)
    try:
        return converter.structure(plain, type_)
    finally:
        _bare_scalar_wins.reset(token)


def union_hook(type_: Any, converter: cattrs.Converter) -> Callable[[Any, Any], Any]:
    members = get_args(type_)
    is_optional = type(None) in members

    def decide(value: Any) -> _Verdict:
        older: list[Any] = []
        newer: list[Any] = []
        errors = []
        for member in members:
            token = _read_newer_type.set(False)
            try:
                fit = converter.get_structure_hook(member)(value, member)
                (newer if _read_newer_type.get() else older).append(fit)
            except Exception as error:
                errors.append(error)
            finally:
                _read_newer_type.reset(token)
        if not (fits := older or newer):
            reasons = "; ".join(describe_mismatch(error)[:_LONGEST_REASON] for error in errors)
            return _Verdict(value, refusal=f"fits no member of {type_} ({reasons})")
        as_it_is = [fit for fit in fits if type(fit) is type(value)]
        is_settled = as_it_is and type(value) not in (list, dict) and _bare_scalar_wins.get()
        if not is_settled and any(other != fits[0] for other in fits[1:]) and set(map(type, fits)) != {int, float}:
            advice = "give each class a Literal tag field" if type(value) is dict else "keep only one of them"
            return _Verdict(value, refusal=f"fits several members of {type_}; {advice}")
        return _Verdict(value, (as_it_is or fits)[0], is_newer=not older)

    def structure(value: Any, _: Any) -> Any:
        if value is None and is_optional:
            return None
        if type(value) not in (list, dict):
            verdict = decide(value)
        elif (verdicts := _verdicts.get()) is None:
            outermost = _verdicts.set({})
            try:
                verdict = decide(value)
            finally:
                _verdicts.reset(outermost)
        elif (key := (id(value), type_)) in verdicts:
            verdict = verdicts[key]
        else:
            verdict = verdicts[key] = decide(value)
        if verdict.refusal is not None:
            raise ValueError(verdict.refusal)
        if verdict.is_newer:
            note_newer_type()
        return verdict.restored

    return structure
