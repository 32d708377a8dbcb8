"""Taking a lock on Postgres."""

from alkstore_adapters.common.locks import SqlLocks
from alkstore_domain.locks import LockLease
from alkstore_domain.ports.runner import ATOMIC, Op


class PostgresLocks(SqlLocks):
    def acquire(self, lease: LockLease) -> Op[int | None]:
        yield ATOMIC
        if not (yield self._sql["take_lock"](name=lease.name, token=lease.token, ttl=lease.ttl)):
            return None
        # Only now: a number drawn before the row was ours could be older than the last holder's.
        ((fence,),) = yield self._sql["draw_fence"](name=lease.name)
        return int(fence)
