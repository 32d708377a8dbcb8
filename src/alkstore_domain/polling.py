"""How long a waiter sleeps before it looks again. Wake-ups are hints, so there is always a poll behind them."""

from typing import NamedTuple

from alkstore_domain import units
from alkstore_domain.decisions import decision
from alkstore_domain.units import SECOND, Duration, Micros

MAX_POLL_S = 1.0
_FIRST_CONTENDED_S = 0.002
_GROWTH = 3
_SHORTEST_RENEWAL_S = 0.005


class PollBackoff(NamedTuple):
    """Two intervals that grow while nothing happens."""

    poll_s: float
    contended_s: float = _FIRST_CONTENDED_S

    def next(self, due_in_s: float | None) -> tuple[float, "PollBackoff"]:
        """The sleep after a look that found nothing, and the pace from then on."""
        slower = min(MAX_POLL_S, self.poll_s * _GROWTH)
        if due_in_s is None:
            return self.poll_s, PollBackoff(slower)
        if due_in_s > 0:
            return min(self.poll_s, due_in_s), PollBackoff(slower)
        # Due, yet not to be had: another transaction holds it, and its end may send no hint.
        return self.contended_s, PollBackoff(slower, min(MAX_POLL_S, self.contended_s * _GROWTH))


@decision
def patience(timeout: Duration | None) -> float:
    """A `timeout=` in seconds. One that is already over is 0."""
    return float("inf") if timeout is None else max(0, units.duration("timeout", timeout)) / SECOND


def renewal_interval_s(lease: Micros) -> float:
    """A third of the lease, so that one renewal can be late or lost without harm."""
    return max(lease / SECOND / 3, _SHORTEST_RENEWAL_S)
