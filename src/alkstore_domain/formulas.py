"""The contract's pinned formulas. Public and versioned: simulations and other implementations use them.

Durations and instants are whole microseconds. Like all public functions, they raise what they refuse.
"""

from datetime import tzinfo
from typing import TypeVar

from alkstore_domain import cron
from alkstore_domain.decisions import unwrap
from alkstore_domain.units import SECOND, Micros, When

T = TypeVar("T")

BACKOFF_CAP: Micros = 3600 * SECOND
MOST_CATCH_UP = 64


def resolve_option(enqueue: T | None, queue: T | None, default: T) -> T:
    """An enqueue option beats the queue's, which beats the default. `None` is "not given"."""
    if enqueue is not None:
        return enqueue
    return default if queue is None else queue


def resolve_run_at(delay: Micros | None, run_at: Micros | None) -> When:
    """Now + `delay` if given, else `run_at` if given, else now."""
    if delay is not None:
        return When(delay, from_now=True)
    if run_at is not None:
        return When(run_at, from_now=False)
    return When(0, from_now=True)


def backoff(base: Micros, attempt: int, draw: float) -> Micros:
    """The equal-jitter delay after `attempt` (the first is 1), for a `draw` in [0, 1)."""
    # Past this many doublings even one microsecond is over the cap.
    doublings = min(attempt - 1, BACKOFF_CAP.bit_length())
    ceiling = min(BACKOFF_CAP, base << doublings)
    # In integers, because floats round a draw just under 1 up to the ceiling.
    numerator, denominator = draw.as_integer_ratio()
    return ceiling * (denominator + numerator) // (2 * denominator)


def next_boundary(spec: str, zone: tzinfo, after: Micros, phase: Micros) -> Micros:
    """The first boundary strictly after `after`. An `@every` counts from `phase`, which may be any of its own."""
    return unwrap(cron.next_after(spec, zone, after, phase))


def due_boundaries(spec: str, zone: tzinfo, first_unfired: Micros, now: Micros, catch_up: int) -> list[Micros]:
    """Of the boundaries from `first_unfired` to `now`, the latest `catch_up`, in order."""
    return unwrap(cron.parse(spec, zone)).latest(first_unfired, now, min(catch_up, MOST_CATCH_UP))
