"""Locks. From its expiry on another may take a lock; until someone does, its holder still has it."""

from attrs import frozen

from alkstore_domain import units
from alkstore_domain.decisions import decision
from alkstore_domain.units import DAY, Duration, Micros

# A lock that was never released is deleted this long after it expired, so that names do not pile up.
EXPIRED_LOCK_RETENTION: Micros = DAY


@frozen
class LockLease:
    """Hold `name` under `token` until now + `ttl`."""

    name: str
    token: int
    ttl: Micros


@decision
def lock_lease(name: str, token: int, ttl: Duration) -> LockLease:
    return LockLease(name, token, units.positive_duration("ttl", ttl))


def wait_for_lock(expires_at: Micros | None, now: Micros) -> Micros:
    return 0 if expires_at is None else max(0, expires_at - now)
