"""Emptying a store between tests."""

from collections.abc import Coroutine
from typing import Any, overload

from alkstore_app.api.store import AsyncStore, Store, runtime_of


@overload
def reset(store: Store) -> None: ...
@overload
def reset(store: AsyncStore) -> Coroutine[Any, Any, None]: ...
def reset(store: Store | AsyncStore) -> Coroutine[Any, Any, None] | None:
    """Delete everything in alkstore's tables, and nothing in yours. For an `AsyncStore`, await it."""
    if isinstance(store, Store):
        return runtime_of(store).run(runtime_of(store).ports.admin.wipe())
    return runtime_of(store).run(runtime_of(store).ports.admin.wipe())
