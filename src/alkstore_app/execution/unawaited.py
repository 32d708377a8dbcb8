"""Finds a workflow call whose `await` was forgotten. Python only warns of one, and the run would go on without it."""

import inspect
import threading
import weakref
from collections.abc import Coroutine
from typing import Any

from attrs import define


@define(eq=False)
class _Call:
    label: str
    is_wait: bool
    coroutine: Coroutine[Any, Any, Any] | None

    def state(self) -> str:
        return inspect.CORO_CREATED if self.coroutine is None else inspect.getcoroutinestate(self.coroutine)

    def is_dropped(self) -> bool:
        """Lets go of the coroutine for a moment, which frees it unless the task still has it."""
        if self.coroutine is not None:
            reference, self.coroutine = weakref.ref(self.coroutine), None
            self.coroutine = reference()
        return self.coroutine is None


class Unawaited:
    """The coroutines that a run's async calls have returned, oldest first, until they start.

    They are held, since a finaliser could not tell one that was forgotten from one that was cancelled before it began.
    """

    def __init__(self) -> None:
        self._calls: dict[_Call, None] = {}
        self._lock = threading.Lock()

    def add(self, label: str, coroutine: Coroutine[Any, Any, Any], *, is_wait: bool) -> None:
        with self._lock:
            self._calls[_Call(label, is_wait, coroutine)] = None

    def forgotten(self, *, is_over: bool = False) -> str | None:
        """What to tell the user, if a call that was made before the running one has been left out.

        Until the handler `is_over`, it may yet start a step or a spawn that it holds. A wait cannot overlap a call.
        """
        with self._lock:
            started, found = [], None
            for call in self._calls:
                if (state := call.state()) != inspect.CORO_CREATED:
                    started.append(call)
                    if state == inspect.CORO_RUNNING:
                        break
                elif is_over or call.is_wait or call.is_dropped():
                    found = f"{call.label} was not awaited, so the run would skip it; put await before it"
                    break
            for call in started:
                del self._calls[call]
            return found

    def clear(self) -> None:
        with self._lock:
            self._calls.clear()
