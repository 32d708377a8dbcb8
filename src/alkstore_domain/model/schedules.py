"""The model's commands on schedules. Finding a time zone is I/O, so the commands are given a function for it."""

from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import TypeAlias

from attrs import frozen
from returns.result import Success

from alkstore_domain import schedules
from alkstore_domain.decisions import Decision
from alkstore_domain.model.jobs import Enqueue
from alkstore_domain.model.state import State
from alkstore_domain.schedules import ScheduleRow, TickResult
from alkstore_domain.units import Micros

Zones: TypeAlias = Callable[[str], tzinfo]


def _with(state: State, schedule: ScheduleRow) -> State:
    return state._replace(schedules=state.schedules.insert(schedule.name, schedule))


@frozen
class Register:
    defined: ScheduleRow
    zones: Zones

    def apply(self, state: State, now: Micros) -> tuple[State, Decision[ScheduleRow]]:
        stored = state.schedules.get(self.defined.name)
        registered = schedules.register(self.defined, stored, self.zones(self.defined.tz), now)
        return registered.map(partial(_with, state)).value_or(state), registered


@frozen
class Unschedule:
    name: str

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        return state._replace(schedules=state.schedules.discard(self.name)), self.name in state.schedules


@frozen
class SetPaused:
    name: str
    paused: bool
    zones: Zones

    def apply(self, state: State, now: Micros) -> tuple[State, bool]:
        if (stored := state.schedules.get(self.name)) is None:
            return state, False
        changed = (
            Success(schedules.pause(stored)) if self.paused else schedules.resume(stored, self.zones(stored.tz), now)
        )
        return changed.map(partial(_with, state)).value_or(state), True


@frozen
class Tick:
    zones: Zones

    def apply(self, state: State, now: Micros) -> tuple[State, int]:
        last_id = state.last_id
        for _, stored in sorted(state.schedules.items()):
            tick = schedules.fire(stored, self.zones(stored.tz), now).value_or(TickResult([], stored))
            state, _ = Enqueue(tick.jobs).apply(_with(state, tick.schedule), now)
        return state, state.last_id - last_id
