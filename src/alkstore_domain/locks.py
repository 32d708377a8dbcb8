"""Locks. Once a lock has expired anyone may take it. Until someone does, its holder still has it."""

from functools import partial

from attrs import frozen

from alkstore_domain import validation
from alkstore_domain.decisions import Decision
from alkstore_domain.units import DAY, Duration, Micros

# A lock that was never released is deleted this long after it expired, so that names do not pile up.
EXPIRED_LOCK_RETENTION: Micros = DAY


@frozen
class LockLease:
    """Hold `name` under `token` until now + `ttl`. `holder` is only for operators to read."""

    name: str
    token: int
    ttl: Micros
    holder: str = ""


def lock_lease(name: str, token: int, ttl: Duration, holder: str = "") -> Decision[LockLease]:
    return validation.positive_duration("ttl", ttl).map(partial(LockLease, name, token, holder=holder))


def wait_for_lock(expires_at: Micros | None, now: Micros) -> Micros:
    return 0 if expires_at is None else max(0, expires_at - now)
