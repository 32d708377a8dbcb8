"""Emptying a store between tests."""

from collections.abc import Coroutine
from typing import Any, cast, overload

from alkstore_app.api.store import AsyncStore, Store, runtime_of
from alkstore_app.runtime.runtime import AsyncRuntime, Runtime


@overload
def reset(store: Store) -> None: ...
@overload
def reset(store: AsyncStore) -> Coroutine[Any, Any, None]: ...
def reset(store: Store | AsyncStore) -> Coroutine[Any, Any, None] | None:
    """Delete everything in alkstore's tables, and nothing in yours. For an `AsyncStore`, await it."""
    runtime: Runtime | AsyncRuntime = runtime_of(cast(Store, store))
    runtime.ports.fairness.forget_turns()
    return runtime.run(runtime.ports.admin.wipe())
