"""The storage of locks."""

from typing import Protocol

from alkstore_domain.locks import LockLease
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros


class Locks(Protocol):
    def expiry(self, name: str) -> Op[tuple[Micros | None, Micros]]:
        """When the lock expires, if anyone has it; and now."""

    def acquire(self, lease: LockLease) -> Op[int | None]:
        """The new fence, if the lock was free or had expired."""

    def renew_skip_locked(self, lease: LockLease) -> Op[bool | None]:
        """Never shortens it. `None` if it is held, but another transaction has the row."""

    def renew(self, lease: LockLease) -> Op[bool]: ...
    def release(self, lease: LockLease) -> Op[bool]: ...
    def prune(self, expired_for: Micros) -> Op[None]: ...
