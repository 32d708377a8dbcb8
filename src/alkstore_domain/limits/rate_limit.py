"""Rate limits, by the generic cell rate algorithm: in any t seconds, at most `burst + t * limit / per`.

Instants are scaled by `limit` here, so that a slot lasts exactly `per` and nothing is rounded.
"""

from typing import NamedTuple

from attrs import frozen

from alkstore_domain import checks, timing
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.results import decision
from alkstore_domain.timing import LONGEST, Duration, Micros


class Debt(NamedTuple):
    """When every slot that was taken will have been paid for: `paid_at` and `remainder / limit` microseconds."""

    paid_at: Micros = 0
    remainder: int = 0


@frozen
class Rate:
    limit: int
    per: Micros
    burst: int

    def available(self, debt: Debt, now: Micros) -> int:
        return max(0, (self.burst * self.per - self._owed(debt, now)) // self.per)

    def wait(self, debt: Debt, now: Micros) -> Micros:
        """Until one slot is available."""
        excess = self._owed(debt, now) - (self.burst - 1) * self.per
        return max(0, -(-excess // self.limit))

    def take(self, debt: Debt, now: Micros, slots: int) -> Debt:
        return Debt(*divmod(now * self.limit + self._owed(debt, now) + slots * self.per, self.limit))

    def _owed(self, debt: Debt, now: Micros) -> int:
        return max(0, (debt.paid_at - now) * self.limit + min(debt.remainder, self.limit - 1))


@decision
def rate(limit: int, per: Duration, burst: int) -> Rate:
    checked = Rate(
        checks.integer("limit", limit, 1, checks.INT32_MAX),
        timing.positive_duration("per", per),
        checks.integer("burst", burst, 1, checks.INT32_MAX),
    )
    if checked.burst * checked.per > LONGEST * checked.limit:
        raise InvalidArgument("burst must take at most 100 years to earn back")
    return checked


def take_slot(limit: Rate, debt: Debt, now: Micros) -> tuple[Micros, Debt]:
    """The wait, and the debt from then on. A slot is taken only if the wait is 0."""
    wait = limit.wait(debt, now)
    return wait, debt if wait else limit.take(debt, now, 1)
