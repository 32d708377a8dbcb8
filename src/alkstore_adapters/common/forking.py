"""Tells every open engine about a fork.

Python's fork hooks are not enough. uWSGI forks from C and runs none of them, and gunicorn's gevent worker patches
`threading` after they have run. So each call of a store also runs `finish_fork`, which compares process ids.
"""

import os
import threading
from collections.abc import Callable
from typing import Protocol


class ForkAware(Protocol):
    def before_fork(self) -> None: ...
    def after_fork_in_parent(self) -> None: ...

    def after_fork_in_child(self) -> None:
        """Drop what belongs to the parent, and make new locks. It may be called twice, and with no `before_fork`."""


_watched: set[ForkAware] = set()
_forking: list[ForkAware] = []
_at_first_call: set[Callable[[], None]] = set()

_finished_in = os.getpid()
_finishing: dict[int, threading.Lock] = {}  # by process, since a child may inherit one that is held
# The process in which `after_fork_in_child` last ran, and the kind of lock that the engines made there.
_notified_for: tuple[int, object] = (_finished_in, threading.Lock)

# Held across a fork. Hold it to open or close an engine, so that no fork catches that half done.
# A child replaces it, so call `finish_fork` first.
no_fork = threading.Lock()


def watch(engine: ForkAware) -> None:
    _watched.add(engine)


def unwatch(engine: ForkAware) -> None:
    _watched.discard(engine)


def at_first_call(resume: Callable[[], None]) -> None:
    """In a child, put off starting a thread until it is known whether gevent makes it a greenlet."""
    _at_first_call.add(resume)


def finish_fork() -> None:
    """Finish the work of a fork, if this is the first call since one."""
    global _finished_in
    if (process := os.getpid()) == _finished_in:
        return
    with _finishing.setdefault(process, threading.Lock()):
        # A lock from before gevent's patch would block every greenlet, the one that holds it included.
        if _notified_for != (process, threading.Lock):
            _after_in_child()
        while _at_first_call:
            _at_first_call.pop()()
        _finished_in = process


def leak(inherited: object) -> None:
    """Keep an inherited object alive, even at exit. Finalising it could end the parent's transaction."""
    import ctypes  # slow to import, and rarely needed

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _before() -> None:
    finish_fork()
    no_fork.acquire()
    _forking.extend(_watched)
    for engine in _forking:
        engine.before_fork()


def _after_in_parent() -> None:
    try:
        while _forking:
            _forking.pop().after_fork_in_parent()
    finally:
        no_fork.release()


def _after_in_child() -> None:
    global _notified_for, no_fork
    _notified_for = os.getpid(), threading.Lock
    no_fork = threading.Lock()
    _forking.clear()
    for engine in _watched.copy():
        engine.after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
