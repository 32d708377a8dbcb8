"""Searches for the smallest call that an implementation answers wrongly."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hypothesis import Phase, Verbosity, find, settings
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from alkstore_domain.errors import InvalidArgument


class Call(NamedTuple):
    """A call and its right answer: a value, a `range` that holds it, or `InvalidArgument` if it must be refused."""

    function: str
    arguments: tuple[object, ...]
    expected: object
    # For an answer that is relative to the clock, and is read with `.given(now)`.
    now: int | None = None

    def __str__(self) -> str:
        call = f"{self.function}({', '.join(map(repr, self.arguments))})"
        return call if self.now is None else f"{call}.given({self.now})"


class Property(NamedTuple):
    rule: str
    calls: SearchStrategy[Sequence[Call]]
    examples: int


def first_counterexample(implementation: object, properties: Iterable[Property]) -> AssertionError | None:
    def is_broken_by(calls: Sequence[Call]) -> bool:
        return any(_fault(implementation, call) for call in calls)

    with _caches_in_a_temporary_folder():
        for checked in properties:
            for call in _smallest(checked, is_broken_by):
                if fault := _fault(implementation, call):
                    fault.add_note(f"The rule: {checked.rule}")
                    return fault
    return None


def _smallest(checked: Property, is_broken_by: Callable[[Sequence[Call]], bool]) -> Sequence[Call]:
    # Spelled out, so that the caller's own Hypothesis profile cannot weaken the search.
    search = settings(
        max_examples=checked.examples,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        verbosity=Verbosity.quiet,
    )
    try:
        calls = find(checked.calls, is_broken_by, settings=search, random=Random(0))
    except NoSuchExample:
        return ()
    if not is_broken_by(calls):
        raise AssertionError(f"the same calls gave different answers, starting from {calls[0]}")
    return calls


def _fault(implementation: object, call: Call) -> AssertionError | None:
    try:
        answer = getattr(implementation, call.function)(*call.arguments)
        if call.now is not None:
            answer = answer.given(call.now)
    except Exception as error:
        if call.expected is InvalidArgument and isinstance(error, InvalidArgument):
            return None
        fault = AssertionError(f"{call} raised {error!r}, but {_demand(call.expected)}")
        fault.__cause__ = error
        return fault
    if isinstance(call.expected, range):
        is_right = type(answer) is int and answer in call.expected
    else:
        # By repr, since a float may equal the int that it stands for here and lose microseconds elsewhere.
        is_right = repr(answer) == repr(call.expected)
    return None if is_right else AssertionError(f"{call} gave {answer!r}, but {_demand(call.expected)}")


def _demand(expected: object) -> str:
    if expected is InvalidArgument:
        return "must raise InvalidArgument"
    if isinstance(expected, range):
        return f"must give from {expected.start} to {expected.stop - 1}"
    return f"must give {expected!r}"


@contextmanager
def _caches_in_a_temporary_folder() -> Iterator[None]:
    """Even with no database, Hypothesis writes caches under the current folder."""
    home = storage_directory(intent_to_write=False).path
    with TemporaryDirectory(prefix="alkstore-") as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(home)
