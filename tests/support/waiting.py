"""Waiting on conditions. The timeouts only turn a hang into a failure; none measures speed."""

import threading
import time
from concurrent.futures import Future

PATIENCE_S = 30


def wait_until(predicate, timeout=PATIENCE_S, *, interval=0.005):
    """Return the predicate's first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"{predicate} was still false after {timeout} s")
        time.sleep(interval)
    return value


class _Outcome(Future):
    def result(self, timeout=PATIENCE_S):
        return super().result(timeout)


def in_background(function, /, *args, **kwargs):
    """Start the call in a daemon thread, and return a future whose `result()` does not wait for ever."""
    outcome = _Outcome()

    def run():
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def start_waiting(function, /, *args, **kwargs):
    """Like `in_background`, for a call that must block: it is given a moment to fall asleep.

    On a slow machine the call may not be asleep yet. The test then covers less, but still passes.
    """
    outcome = in_background(function, *args, **kwargs)
    time.sleep(0.05)
    assert not outcome.done(), f"the call did not wait: it returned {outcome.result()!r}"
    return outcome
