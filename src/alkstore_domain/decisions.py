"""A function that can refuse its input returns a `Decision`. A service composes them, and calls `unwrap` once."""

from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

from returns.result import Failure, Result, Success

from alkstore_domain.errors import AlkstoreError, InvalidArgument

T = TypeVar("T")
U = TypeVar("U")

Decision: TypeAlias = Result[T, AlkstoreError]


def invalid(message: str) -> Decision[Any]:
    return Failure(InvalidArgument(message))


def both(first: Decision[T], second: Decision[U]) -> Decision[tuple[T, U]]:
    return first.bind(lambda one: second.map(lambda other: (one, other)))


def each(decisions: Iterable[Decision[T]]) -> Decision[list[T]]:
    """All of the values, or the first refusal."""
    values = []
    for decision in decisions:
        if isinstance(decision, Failure):
            return decision
        values.append(decision.unwrap())
    return Success(values)


def unwrap(decision: Decision[T]) -> T:
    """The value, or else the refusal is raised: users get exceptions, and never see a `Result`."""
    if type(decision) is Failure:
        raise decision.failure()
    return decision.unwrap()
