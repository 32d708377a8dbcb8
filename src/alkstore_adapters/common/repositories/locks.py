"""Locks. Each engine adds `acquire`, because each has its own way to draw a fence."""

import json

from alkstore_adapters.common.queries import Params
from alkstore_adapters.common.repositories.base import Repository, delete_if_any
from alkstore_domain.locks import LockLease
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


def acquire_params(lease: LockLease) -> Params:
    holder = json.dumps({"token": lease.token, "process": lease.holder})
    return {"name": lease.name, "token": lease.token, "ttl": lease.ttl, "holder": holder}


def read_holder(token: int, holder: str | None) -> str | None:
    """1.0 takes over an expired lock without replacing its holder, so a name counts only if its token matches."""
    stored = json.loads(holder or "{}")
    return str(stored["process"]) if stored.get("token") == token else None


class SqlLocks(Repository):
    def expiry(self, name: str) -> Op[tuple[Micros | None, Micros]]:
        ((expires_at, now),) = yield self._sql["lock_expiry"](name=name)
        return expires_at, now

    def renew(self, lease: LockLease) -> Op[bool]:
        return bool((yield self._sql["renew_lock"](name=lease.name, token=lease.token, ttl=lease.ttl)))

    def renew_skip_locked(self, lease: LockLease) -> Op[bool | None]:
        if (yield self._sql["renew_lock_skip_locked"](name=lease.name, token=lease.token, ttl=lease.ttl)):
            return True
        return None if (yield self._sql["is_lock_held"](name=lease.name, token=lease.token)) else False

    def release(self, lease: LockLease) -> Op[bool]:
        return bool((yield self._sql["release_lock"](name=lease.name, token=lease.token)))

    def prune(self, expired_for: Micros) -> Op[None]:
        yield from delete_if_any(self._sql["any_old_locks"], self._sql["delete_old_locks"], age=expired_for)
