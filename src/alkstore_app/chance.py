"""Randomness of our own, seeded afresh in each process, so that neither a fork nor `random.seed` makes two agree."""

import os
import random
import socket

_HOST = socket.gethostname()
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)

draw = _random.random


def new_token() -> int:
    """Never 0, which means unclaimed."""
    return _random.getrandbits(63) | 1


def default_worker_id() -> str:
    return f"{_HOST}:{os.getpid()}"
