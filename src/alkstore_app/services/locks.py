"""One acquisition of one lock."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from returns.result import Success

from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import NotYet, Procedure, Undo, then_wake, undo_if_interrupted, wait_for
from alkstore_app.runtime.renewer import Leaseholder, Renewer
from alkstore_domain import validation
from alkstore_domain.decisions import Decision, unwrap
from alkstore_domain.errors import LockLost, Timeout
from alkstore_domain.locks import lock_lease, wait_for_lock
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.units import Duration


class _LockHolder(Leaseholder):
    def __init__(self, on_lost: Callable[[], None]) -> None:
        self._on_lost = on_lost

    def lease_lost(self) -> None:
        self._on_lost()


class LockService:
    def __init__(self, ports: Ports, name: str, ttl: Duration, *, reserved: bool = False) -> None:
        checked: Decision[str] = Success(name) if reserved else validation.name("lock name", name)
        self.lease = unwrap(
            checked.bind(lambda name: lock_lease(name, entropy.new_token(), ttl, entropy.default_worker_id()))
        )
        self.fence = 0
        self.lost = False
        self._released = False
        self._process = os.getpid()  # a forked child that leaves the block must not free its parent's lock
        self._locks = ports.locks
        self._topic = Topic("locks", self.lease.name)

    def acquire(self, timeout: Duration | None) -> Procedure[bool]:
        waiting = wait_for(self.try_take, (self._topic,), unwrap(validation.timeout_s(timeout)))
        return (yield from undo_if_interrupted(waiting, self._release)) is not None

    def try_take(self, _expect_work: bool = False) -> Op[int | NotYet]:
        wait = wait_for_lock(*(yield from self._locks.expiry(self.lease.name)))
        fence = None if wait else (yield from self._locks.acquire(self.lease))
        if fence is None:
            return NotYet(wait)
        self.fence = fence
        return fence

    def renew(self, ttl: Duration) -> Procedure[bool]:
        lease = unwrap(lock_lease(self.lease.name, self.lease.token, ttl))
        return self._note((yield self._locks.renew(lease)))

    def release(self) -> Procedure[bool]:
        was_holding, self._released = not self._released, True
        held: bool = yield self._release()
        self.lost |= was_holding and not held
        return held

    def enter(self, timeout: Duration | None) -> Procedure[None]:
        if not (yield from self.acquire(timeout)):
            raise Timeout(f"lock {self.lease.name!r} did not come free in time; someone else still holds it")

    @contextmanager
    def renewed_by(self, renewer: Renewer, on_lost: Callable[[], None] = lambda: None) -> Iterator[None]:
        def lost() -> None:
            self._note(False)
            on_lost()

        renewer.keep(holder := _LockHolder(lost), self.lease)
        try:
            yield
        finally:
            renewer.drop(holder)

    def leave(self) -> Procedure[None]:
        if self._process != os.getpid():
            return
        yield from undo_if_interrupted(self.release(), self._release)
        if self.lost:
            raise LockLost(
                f"lock {self.lease.name!r} expired and was taken while this block ran;"
                " check its work against the fence, and consider a longer ttl"
            )

    def abandon(self) -> Procedure[None]:
        """Release the lock after the block has raised. Our errors are dropped, so that the block's own is seen."""
        self._released = True
        if self._process == os.getpid():
            yield Undo(self._release())

    def _release(self) -> Op[bool]:
        return then_wake(self._locks.release(self.lease), self._topic)

    def _note(self, held: bool) -> bool:
        self.lost |= not held and not self._released
        return held
