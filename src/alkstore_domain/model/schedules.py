"""The model's operations on schedules. Looking a zone up is I/O, so those that need one are given a way to."""

from collections.abc import Callable
from datetime import tzinfo
from typing import TypeAlias

from attrs import frozen

from alkstore_domain import schedules
from alkstore_domain.decisions import unwrap
from alkstore_domain.model import storage
from alkstore_domain.model.state import State
from alkstore_domain.schedules import ScheduleRow
from alkstore_domain.units import Micros

Zones: TypeAlias = Callable[[str], tzinfo]


def _with(state: State, schedule: ScheduleRow) -> State:
    return state._replace(schedules=state.schedules.insert(schedule.name, schedule))


@frozen
class Register:
    defined: ScheduleRow
    zones: Zones

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, ScheduleRow]:
        stored = state.schedules.get(self.defined.name)
        schedule = unwrap(schedules.register(self.defined, stored, self.zones(self.defined.tz), now))
        return _with(state, schedule), schedule


@frozen
class Unschedule:
    name: str

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        return state._replace(schedules=state.schedules.discard(self.name)), self.name in state.schedules


@frozen
class PauseSchedule:
    name: str

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        if (stored := state.schedules.get(self.name)) is None:
            return state, False
        return _with(state, unwrap(schedules.pause(stored))), True


@frozen
class ResumeSchedule:
    name: str
    zones: Zones

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, bool]:
        if (stored := state.schedules.get(self.name)) is None:
            return state, False
        return _with(state, unwrap(schedules.resume(stored, self.zones(stored.tz), now))), True


@frozen
class Tick:
    zones: Zones

    def apply(self, state: State, now: Micros, draw: float) -> tuple[State, int]:
        fired = 0
        for _, stored in sorted(state.schedules.items()):
            firing = unwrap(schedules.fire(stored, self.zones(stored.tz), now))
            for job in firing.jobs:
                state, _ = storage.insert(state, job, stored.payload, now)
            state, fired = _with(state, firing.schedule), fired + len(firing.jobs)
        return state, fired
