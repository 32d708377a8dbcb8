"""Randomness with no state in the process, so that neither a fork nor `random.seed` makes two processes agree."""

import os
import random
import socket

_HOST = socket.gethostname()
_random = random.SystemRandom()
draw = _random.random


def new_token() -> int:
    """Never 0, which means unclaimed."""
    return _random.getrandbits(63) | 1


def default_worker_id() -> str:
    return f"{_HOST}:{os.getpid()}"
