"""The storage of schedules. A method named `lock…` needs an `ATOMIC` operation."""

from typing import Protocol

from alkstore_domain.ports.runner import Op
from alkstore_domain.schedules import ScheduleRow
from alkstore_domain.units import Micros


class Schedules(Protocol):
    def all(self) -> Op[list[ScheduleRow]]: ...

    def page(self, after_name: str, limit: int) -> Op[list[ScheduleRow]]:
        """By name."""

    def next_due_in(self) -> Op[Micros | None]:
        """How long until the first boundary of any schedule that is not paused."""

    def lock(self, name: str) -> Op[ScheduleRow | None]: ...

    def lock_due(self, after_name: str, limit: int) -> Op[list[ScheduleRow]]:
        """By name, skipping those that another scheduler holds."""

    def insert(self, schedule: ScheduleRow) -> Op[bool]:
        """False if the name is taken."""

    def update(self, schedule: ScheduleRow) -> Op[None]: ...
    def delete(self, name: str) -> Op[bool]: ...
