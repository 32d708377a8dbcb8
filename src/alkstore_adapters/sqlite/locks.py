"""Taking a lock on SQLite."""

from alkstore_adapters.common.locks import SqlLocks
from alkstore_domain.locks import LockLease
from alkstore_domain.ports.runner import Op


class SqliteLocks(SqlLocks):
    def acquire(self, lease: LockLease) -> Op[int | None]:
        rows = yield self._sql["take_lock"](name=lease.name, token=lease.token, ttl=lease.ttl)
        return int(rows[0][0]) if rows else None
