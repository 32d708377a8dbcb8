"""Turns the ImportError of a missing extra into an error that says what to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from alkstore_domain.errors import InvalidArgument


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InvalidArgument(f"{what} needs the {extra} extra: pip install 'alkstore[{extra}]' ({error})") from error
