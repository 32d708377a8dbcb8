"""How long a waiter sleeps between polls. A wake-up can be lost, so a waiter always polls too."""

from typing import NamedTuple

from alkstore_domain.units import SECOND, Micros

MAX_POLL_S = 1.0
_FIRST_CONTENDED_S = 0.002
_GROWTH = 3
_MIN_RENEWAL_S = 0.005


class PollBackoff(NamedTuple):
    """Two intervals that grow while polls find nothing."""

    poll_s: float
    contended_s: float = _FIRST_CONTENDED_S

    def next(self, due_in_s: float | None) -> tuple[float, "PollBackoff"]:
        """The sleep after a poll that found nothing, and the backoff from then on."""
        slower = min(MAX_POLL_S, self.poll_s * _GROWTH)
        if due_in_s is None:
            return self.poll_s, PollBackoff(slower)
        if due_in_s > 0:
            return min(self.poll_s, due_in_s), PollBackoff(slower)
        # Work is due, so another transaction has it locked. A rollback sends no wake-up, so the waiter polls soon.
        return self.contended_s, PollBackoff(slower, min(MAX_POLL_S, self.contended_s * _GROWTH))


def renewal_interval_s(lease: Micros) -> float:
    """A third of the lease, so that one renewal can be late or lost without harm."""
    return max(lease / SECOND / 3, _MIN_RENEWAL_S)
