"""Randomness with no state in the process, so that neither a fork nor `random.seed` makes two processes agree."""

import os
import random
import socket

_HOST = socket.gethostname()
draw = random.SystemRandom().random


def new_token() -> int:
    """Never 0, which means unclaimed."""
    return int.from_bytes(os.urandom(8)) >> 1 | 1


def default_worker_id() -> str:
    return f"{_HOST}:{os.getpid()}"
