"""Emptying a store between tests."""

from collections.abc import Coroutine
from typing import Any, overload

from alkstore_app.api.store import AsyncStore, Store


@overload
def reset(store: Store) -> None: ...
@overload
def reset(store: AsyncStore) -> Coroutine[Any, Any, None]: ...
def reset(store: Store | AsyncStore) -> Coroutine[Any, Any, None] | None:
    """Delete everything in alkstore's tables, and nothing in yours. For an `AsyncStore`, await it."""
    return store._runtime.run(store._ports.administration.wipe())
