"""A database, as the services see it."""

from datetime import datetime
from typing import Protocol

from attrs import frozen

from alkstore_domain.identity import DatabaseIdentity
from alkstore_domain.ports import flow, jobs
from alkstore_domain.ports.locks import Locks
from alkstore_domain.ports.notifications import Notifier, Switchboard
from alkstore_domain.ports.operations import Examination, Roster, Survey
from alkstore_domain.ports.running import AsyncRunner, Runner
from alkstore_domain.ports.schedules import Schedules
from alkstore_domain.ports.streams import Events, Offsets
from alkstore_domain.ports.waking import Wakeups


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
    twins: flow.Twins
    slots: flow.Slots
    gates: flow.Gates
    rates: flow.Rates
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
    def switchboard(self) -> Switchboard: ...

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
