"""Recognising other libraries' objects without importing those libraries."""

import sys

from alkstore_domain.errors import InvalidArgument

SAME_DATABASE = "it must be on the database that the store was opened on"


def is_instance(value: object, module: str, name: str) -> bool:
    """If the user has not imported the module, nothing can be an instance of its class."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, getattr(loaded, name, ()))


def unusable(connection: object, store: str, driver: str) -> InvalidArgument:
    kind = type(connection)
    return InvalidArgument(
        f"tx= is a {kind.__module__}.{kind.__qualname__}, which {store} cannot use;"
        f" give one of its own transactions, or a connection from {driver}."
        " A sync connection needs the sync API (open, enqueue), and an async one the async API (aopen, aenqueue)"
    )
