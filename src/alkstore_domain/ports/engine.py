"""A database, as the services see it."""

from datetime import datetime
from typing import Protocol

from attrs import frozen

from alkstore_domain.ports import jobs, limits
from alkstore_domain.ports.locks import Locks
from alkstore_domain.ports.monitoring import Examination, Roster, Survey
from alkstore_domain.ports.notifications import Notifier, Subscriptions
from alkstore_domain.ports.runner import AsyncRunner, Runner
from alkstore_domain.ports.schedules import Schedules
from alkstore_domain.ports.streams import Events, Offsets
from alkstore_domain.ports.wakeups import Wakeups
from alkstore_domain.store.identity import DatabaseIdentity


class Clock(Protocol):
    def now(self) -> datetime: ...


@frozen
class Ports:
    intake: jobs.Intake
    claims: jobs.Claims
    settlement: jobs.Settlement
    upkeep: jobs.Upkeep
    inspection: jobs.Inspection
    administration: jobs.Administration
    twins: limits.Twins
    slots: limits.Slots
    gates: limits.Gates
    rates: limits.Rates
    events: Events
    offsets: Offsets
    notifier: Notifier
    locks: Locks
    schedules: Schedules
    roster: Roster
    survey: Survey
    examination: Examination


class Engine(Protocol):
    @property
    def ports(self) -> Ports: ...

    @property
    def wakeups(self) -> Wakeups: ...

    @property
    def subscriptions(self) -> Subscriptions: ...

    @property
    def identity(self) -> DatabaseIdentity:
        """As it was when the engine opened."""

    def open(self) -> None:
        """Connect, and check or migrate the schema. Making an engine does no I/O."""

    def runner(self) -> Runner:
        """A new runner, with connections of its own."""

    def async_runner(self) -> AsyncRunner: ...

    def check_open(self) -> None:
        """Raise `Closed`, with the reason, if the engine is."""

    def close(self) -> None: ...
