"""How decisions report a refusal: as a `Failure`, never as an exception."""

from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

from returns.result import Failure, Result, safe

from alkstore_domain.errors import AlkstoreError

P = ParamSpec("P")
T = TypeVar("T")

Decision: TypeAlias = Result[T, AlkstoreError]


def decision(decide: Callable[P, T]) -> Callable[P, Decision[T]]:
    """Let a function's checks raise, and hand its callers one `Result` for all of them."""
    return safe((AlkstoreError,))(decide)


def unwrap(outcome: Decision[T]) -> T:
    """The decided value. A refusal is raised."""
    if type(outcome) is Failure:
        raise outcome.failure()
    return outcome.unwrap()
