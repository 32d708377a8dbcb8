"""What every role shares: short leases, and a way to say when it held one."""

import time
import uuid
from contextlib import contextmanager

# Short, so that a fault of under a second outlasts both.
LEASE_S = 0.4
BUSY_TIMEOUT_S = 0.25
QUEUE = {"visibility_timeout_s": LEASE_S, "max_attempts": 10_000, "backoff_base_s": 0, "done_retention_s": 0}


class Abandoned(Exception):
    pass


@contextmanager
def holding(note, things, deadline, fence=None):
    holder, since = uuid.uuid4().hex, time.time()
    for what in things:
        note("held", holder, what, since, deadline, fence)
    try:
        yield lambda: note("let go", holder, time.time())
    finally:
        note("let go", holder, time.time())
