"""Tells every open engine about a fork."""

import os
import threading
from typing import Protocol


class ForkAware(Protocol):
    def before_fork(self) -> None: ...
    def after_fork_in_parent(self) -> None: ...
    def after_fork_in_child(self) -> None: ...


_watched: set[ForkAware] = set()
_forking: list[ForkAware] = []

# Held across a fork. Hold it to open or close an engine, so that no fork catches that half done.
no_fork = threading.Lock()


def watch(engine: ForkAware) -> None:
    _watched.add(engine)


def unwatch(engine: ForkAware) -> None:
    _watched.discard(engine)


def keep_for_ever(inherited: object) -> None:
    """Never finalise something of the parent's, not even at exit: that could end its transaction."""
    import ctypes  # slow to import, and rarely needed

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _before() -> None:
    no_fork.acquire()
    _forking.extend(_watched)
    for engine in _forking:
        engine.before_fork()


def _after(*, in_child: bool) -> None:
    try:
        while _forking:
            engine = _forking.pop()
            engine.after_fork_in_child() if in_child else engine.after_fork_in_parent()
    finally:
        no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
