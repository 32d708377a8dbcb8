"""A queue's gate: whether it is paused, and how fast it gives jobs out."""

from attrs import evolve, frozen

from alkstore_domain.jobs.job import Throttle
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.units import SECOND, Micros

_NO_DEBT = RateState()


@frozen
class QueueControl:
    paused: bool = False
    rate: RateLimit | None = None
    debt: RateState = _NO_DEBT

    def allowance(self, wanted: int, now: Micros) -> int:
        if self.paused:
            return 0
        return wanted if self.rate is None else min(wanted, self.rate.available(self.debt, now))

    def wait(self, now: Micros) -> Micros | None:
        """Until it lets a job through. `None` while it is paused."""
        if self.paused:
            return None
        return 0 if self.rate is None else self.rate.wait(self.debt, now)

    def throttle(self) -> Throttle | None:
        return None if self.rate is None else Throttle(self.rate.limit, self.rate.per / SECOND, self.rate.burst)

    def after_claims(self, count: int, now: Micros) -> "QueueControl":
        return self if self.rate is None else evolve(self, debt=self.rate.take(self.debt, now, count))

    def with_pause(self, paused: bool) -> "QueueControl":
        return evolve(self, paused=paused)

    def with_rate(self, rate: RateLimit | None) -> "QueueControl":
        """Programs throttle at every start, so setting the same rate again must not hand out a fresh burst."""
        return self if rate == self.rate else QueueControl(self.paused, rate)


# Nothing is stored for it, so a queue without flow control pays nothing.
UNRESTRICTED = QueueControl()
