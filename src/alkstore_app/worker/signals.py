"""SIGINT and SIGTERM stop a worker gracefully. A process that a handler forks gets Python's usual handling."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from typing import Any

_USUAL_HANDLERS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


class _Forking(threading.local):
    # The defaults are for uWSGI, which can run the after-fork hook in a child without the before-fork hook.
    ours: Set[int] = frozenset()
    blocked: Set[int] = frozenset()


_forking = _Forking()


class _StopHandler:
    def __init__(self, stop: Callable[[], object]) -> None:
        self._stop = stop

    def __call__(self, *_: object) -> None:
        self._stop()


def handle_stop_signals(stop: Callable[[], object]) -> dict[int, Any]:
    """Returns the handlers that it replaced."""
    return {number: signal.signal(number, _StopHandler(stop)) for number in _USUAL_HANDLERS}


@contextmanager
def on_stop_signal(stop: Callable[[], object]) -> Iterator[None]:
    """For the length of the block. Only the main thread can handle signals, so on another it does nothing."""
    previous = handle_stop_signals(stop) if threading.current_thread() is threading.main_thread() else {}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _block_for_fork() -> None:
    """A child can be terminated before it has reset its handlers. Blocked, that signal waits and is not lost."""
    ours = {number for number in _USUAL_HANDLERS if isinstance(signal.getsignal(number), _StopHandler)}
    _forking.ours = ours
    _forking.blocked = ours - signal.pthread_sigmask(signal.SIG_BLOCK, ours)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _forking.blocked)


def _reset_in_child() -> None:
    for number in _forking.ours:
        signal.signal(number, _USUAL_HANDLERS[number])
    _unblock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_block_for_fork, after_in_parent=_unblock, after_in_child=_reset_in_child)
