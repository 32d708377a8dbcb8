"""Whether a queue is paused, and how fast it gives jobs out."""

from attrs import evolve, frozen

from alkstore_domain.jobs.job import Throttle
from alkstore_domain.limits.rate_limit import RateLimit, RateState
from alkstore_domain.units import SECOND, Micros

_UNUSED = RateState()


@frozen
class QueueControl:
    paused: bool = False
    rate: RateLimit | None = None
    used: RateState = _UNUSED

    def allowance(self, wanted: int, now: Micros) -> int:
        if self.paused:
            return 0
        return wanted if self.rate is None else min(wanted, self.rate.available(self.used, now))

    def wait(self, now: Micros) -> Micros | None:
        """How long until a job may be claimed. `None` while the queue is paused."""
        if self.paused:
            return None
        return 0 if self.rate is None else self.rate.wait(self.used, now)

    def throttle(self) -> Throttle | None:
        return None if self.rate is None else Throttle(self.rate.limit, self.rate.per / SECOND, self.rate.burst)

    def after_claims(self, count: int, now: Micros) -> "QueueControl":
        return self if self.rate is None else evolve(self, used=self.rate.take(self.used, now, count))

    def with_pause(self, paused: bool) -> "QueueControl":
        return evolve(self, paused=paused)

    def with_rate(self, rate: RateLimit | None) -> "QueueControl":
        """Programs throttle at every start, so setting the same rate again must not hand out a fresh burst."""
        return self if rate == self.rate else QueueControl(self.paused, rate)


# No row is stored for it, so a queue without flow control pays nothing.
UNRESTRICTED = QueueControl()
