"""Rate limits, by the generic cell rate algorithm: in any t seconds, at most `burst + t * limit / per`.

Instants are scaled by `limit` here, so that a slot lasts exactly `per` and nothing is rounded.
"""

from typing import NamedTuple

from attrs import frozen

from alkstore_domain import units, validation
from alkstore_domain.decisions import decision
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.units import MAX_DURATION, Duration, Micros


class RateState(NamedTuple):
    """When every slot that was taken will have been paid for: `paid_at` and `remainder / limit` microseconds."""

    paid_at: Micros = 0
    remainder: int = 0


@frozen
class RateLimit:
    limit: int
    per: Micros
    burst: int

    def available(self, debt: RateState, now: Micros) -> int:
        return max(0, (self.burst * self.per - self._owed(debt, now)) // self.per)

    def wait(self, debt: RateState, now: Micros) -> Micros:
        """Until one slot is available."""
        excess = self._owed(debt, now) - (self.burst - 1) * self.per
        return max(0, -(-excess // self.limit))

    def take(self, debt: RateState, now: Micros, slots: int) -> RateState:
        return RateState(*divmod(now * self.limit + self._owed(debt, now) + slots * self.per, self.limit))

    def _owed(self, debt: RateState, now: Micros) -> int:
        return max(0, (debt.paid_at - now) * self.limit + min(debt.remainder, self.limit - 1))


@decision
def rate(limit: int, per: Duration, burst: int) -> RateLimit:
    checked = RateLimit(
        validation.integer("limit", limit, 1, validation.INT32_MAX),
        units.positive_duration("per", per),
        validation.integer("burst", burst, 1, validation.INT32_MAX),
    )
    if checked.burst * checked.per > MAX_DURATION * checked.limit:
        raise InvalidArgument("burst must take at most 100 years to earn back")
    return checked


def take_slot(limit: RateLimit, debt: RateState, now: Micros) -> tuple[Micros, RateState]:
    """The wait, and the debt from then on. A slot is taken only if the wait is 0."""
    wait = limit.wait(debt, now)
    return wait, debt if wait else limit.take(debt, now, 1)
