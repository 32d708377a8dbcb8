"""Randomness of our own, seeded afresh in each process, so that neither a fork nor `random.seed` makes two agree."""

import os
import random
import socket
from functools import cache

_HOST = socket.gethostname()
_random = random.Random()
draw = _random.random


def new_token() -> int:
    """Never 0, which means unclaimed."""
    return _random.getrandbits(63) | 1


@cache
def default_worker_id() -> str:
    return f"{_HOST}:{os.getpid()}"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)
    os.register_at_fork(after_in_child=default_worker_id.cache_clear)
