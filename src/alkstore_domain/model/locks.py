"""The model's commands on locks. A holder is known by its fence."""

from attrs import frozen

from alkstore_domain.locks import wait_for_lock
from alkstore_domain.model.state import HeldLock, State
from alkstore_domain.units import Micros


@frozen
class TryLock:
    name: str
    ttl: Micros

    def apply(self, state: State, now: Micros) -> tuple[State, int | None]:
        held = state.locks.get(self.name)
        if wait_for_lock(None if held is None else held.expires_at, now):
            return state, None
        fence = state.counter + 1
        return state._replace(
            counter=fence, locks=state.locks.insert(self.name, HeldLock(fence, now + self.ttl))
        ), fence


@frozen
class RenewLock:
    name: str
    fence: int
    ttl: Micros

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        if not _holds(state, self.name, self.fence):
            return state, False
        return state._replace(locks=state.locks.insert(self.name, HeldLock(self.fence, now + self.ttl))), True


@frozen
class ReleaseLock:
    name: str
    fence: int

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        if not _holds(state, self.name, self.fence):
            return state, False
        return state._replace(locks=state.locks.remove(self.name)), True


def _holds(state: State, name: str, fence: int) -> bool:
    held = state.locks.get(name)
    return held is not None and held.fence == fence
