"""Rate limits, by the generic cell rate algorithm (GCRA): in any t seconds, at most `burst + t * limit / per` permits.

Instants are multiplied by `limit` here, so that a permit lasts exactly `per` and nothing is rounded.
"""

from typing import NamedTuple

from attrs import frozen
from returns.result import Result, Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.units import Duration, Micros
from alkstore_domain.validation import MAX_DURATION


class RateState(NamedTuple):
    """GCRA's theoretical arrival time, at which the burst is whole again: `tat + remainder / limit` microseconds."""

    tat: Micros = 0
    remainder: int = 0


@frozen
class RateLimit:
    limit: int
    per: Micros
    burst: int

    def available(self, state: RateState, now: Micros) -> int:
        return max(0, (self.burst * self.per - self._ahead(state, now)) // self.per)

    def wait(self, state: RateState, now: Micros) -> Micros:
        """How long until one permit is available."""
        excess = self._ahead(state, now) - (self.burst - 1) * self.per
        return max(0, -(-excess // self.limit))

    def take(self, state: RateState, now: Micros, permits: int) -> RateState:
        return RateState(*divmod(now * self.limit + self._ahead(state, now) + permits * self.per, self.limit))

    def try_take(self, state: RateState, now: Micros) -> tuple[Micros, RateState]:
        """The wait, and the next state. A permit is taken only if the wait is 0."""
        wait = self.wait(state, now)
        return wait, state if wait else self.take(state, now, 1)

    def _ahead(self, state: RateState, now: Micros) -> int:
        return max(0, (state.tat - now) * self.limit + min(state.remainder, self.limit - 1))


def rate_limit(limit: int, per: Duration, burst: int) -> Decision[RateLimit]:
    rate: Decision[RateLimit] = Result.do(
        RateLimit(permits, period, at_once)
        for permits in validation.positive_integer("limit", limit)
        for period in validation.positive_duration("per", per)
        for at_once in validation.positive_integer("burst", burst)
    )
    return rate.bind(_check_burst)


def _check_burst(rate: RateLimit) -> Decision[RateLimit]:
    if rate.burst * rate.per > MAX_DURATION * rate.limit:
        return invalid("burst must take at most 100 years to earn back")
    return Success(rate)
