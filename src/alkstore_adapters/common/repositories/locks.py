"""The locks' port, over either engine's catalog. Each engine adds its own way to draw a fence."""

from alkstore_adapters.common.port import SqlPort
from alkstore_domain.locks import LockLease
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class SqlLocks(SqlPort):
    def expiry(self, name: str) -> Op[tuple[Micros | None, Micros]]:
        ((expires_at, now),) = yield self._sql["lock_expiry"](name=name)
        return expires_at, now

    def renew(self, lease: LockLease) -> Op[bool]:
        return bool((yield self._sql["renew_lock"](name=lease.name, token=lease.token, ttl=lease.ttl)))

    def renew_skip_locked(self, lease: LockLease) -> Op[bool | None]:
        if (yield self._sql["keep_lock"](name=lease.name, token=lease.token, ttl=lease.ttl)):
            return True
        return None if (yield self._sql["held_lock"](name=lease.name, token=lease.token)) else False

    def release(self, lease: LockLease) -> Op[bool]:
        return bool((yield self._sql["release_lock"](name=lease.name, token=lease.token)))

    def prune(self, expired_for: Micros) -> Op[None]:
        ((any_forgotten,),) = yield self._sql["any_forgotten_locks"](expired_for=expired_for)
        if any_forgotten:
            yield self._sql["forget_locks"](expired_for=expired_for)
