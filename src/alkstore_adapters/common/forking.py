"""Tells every open engine about a fork.

Python's fork hooks are not enough. uWSGI forks from C and runs none of them, and gunicorn's gevent worker patches
`threading` after they have run. So each call also passes `catch_up`, which compares the process id.
"""

import os
import threading
from collections.abc import Callable
from typing import Protocol


class ForkAware(Protocol):
    def before_fork(self) -> None: ...
    def after_fork_in_parent(self) -> None: ...

    def after_fork_in_child(self) -> None:
        """Let go of what is the parent's, and make new locks. It may come twice, and with no `before_fork`."""


_watched: set[ForkAware] = set()
_forking: list[ForkAware] = []
_at_first_call: set[Callable[[], None]] = set()

_caught_up_in = os.getpid()
_catching_up: dict[int, threading.Lock] = {}  # by process, since a child may inherit one that is held
# The process that the engines were last told of, and the kind of lock that they made for it.
_told: tuple[int, object] = (_caught_up_in, threading.Lock)

# Held across a fork. Hold it to open or close an engine, so that no fork catches that half done.
# A child replaces it, so call `catch_up` first.
no_fork = threading.Lock()


def watch(engine: ForkAware) -> None:
    _watched.add(engine)


def unwatch(engine: ForkAware) -> None:
    _watched.discard(engine)


def at_first_call(resume: Callable[[], None]) -> None:
    """In a child, put off starting a thread until it is known whether gevent makes it a greenlet."""
    _at_first_call.add(resume)


def catch_up() -> None:
    """Finish the work of a fork, if this is the first call since one."""
    global _caught_up_in
    if (process := os.getpid()) == _caught_up_in:
        return
    with _catching_up.setdefault(process, threading.Lock()):
        # A lock from before gevent's patch would block every greenlet, the one that holds it included.
        if _told != (process, threading.Lock):
            _after_in_child()
        while _at_first_call:
            _at_first_call.pop()()
        _caught_up_in = process


def keep_for_ever(inherited: object) -> None:
    """Never finalise something of the parent's, not even at exit: that could end its transaction."""
    import ctypes  # slow to import, and rarely needed

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _before() -> None:
    catch_up()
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
    global _told, no_fork
    _told = os.getpid(), threading.Lock
    no_fork = threading.Lock()
    _forking.clear()
    for engine in _watched.copy():
        engine.after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
