"""A database, as the services see it."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from attrs import frozen

from alkstore_domain.ports.copying import Side, Tables
from alkstore_domain.ports.jobs import AckAndClaim, JobClaims, JobCompletions, JobInserts, JobMaintenance, Jobs
from alkstore_domain.ports.limits import ConcurrencyKeys, Fairness, QueueControls, RateLimits, Sequences
from alkstore_domain.ports.locks import Locks
from alkstore_domain.ports.monitoring import AdminQueries, Introspection, WorkerRegistry
from alkstore_domain.ports.notifications import Notifier, Subscriptions
from alkstore_domain.ports.runner import AsyncRunner, Op, Runner
from alkstore_domain.ports.schedules import Schedules
from alkstore_domain.ports.search import JobSearch
from alkstore_domain.ports.streams import Events, Offsets
from alkstore_domain.ports.wakeups import Wakeups
from alkstore_domain.ports.workflows import Waits, Workflows
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.units import Micros


class Clock(Protocol):
    def now(self) -> datetime: ...


@frozen
class Ports:
    now: Callable[[], Op[Micros]]
    inserts: JobInserts
    claims: JobClaims
    completions: JobCompletions
    ack_and_claim: AckAndClaim
    jobs: Jobs
    search: JobSearch
    maintenance: JobMaintenance
    concurrency: ConcurrencyKeys
    sequences: Sequences
    fairness: Fairness
    controls: QueueControls
    rate_limits: RateLimits
    workflows: Workflows
    waits: Waits
    events: Events
    offsets: Offsets
    notifier: Notifier
    locks: Locks
    schedules: Schedules
    workers: WorkerRegistry
    admin: AdminQueries
    introspection: Introspection


class Engine(Protocol):
    @property
    def ports(self) -> Ports: ...

    @property
    def wakeups(self) -> Wakeups: ...

    @property
    def subscriptions(self) -> Subscriptions: ...

    @property
    def identity(self) -> DatabaseIdentity:
        """Which database this is, as it was read when the engine opened."""

    def open(self) -> None:
        """Connect, and check or migrate the schema. Making an engine does no I/O."""

    def runner(self) -> Runner:
        """A new runner, with connections of its own."""

    def async_runner(self) -> AsyncRunner: ...

    def raise_if_closed(self) -> None:
        """`check_open` without its system call to notice a fork, for a loop that uses no connection."""

    def check_open(self) -> None:
        """Raise `Closed`, with the reason, if the engine is closed."""

    def close(self) -> None: ...


class CopyableEngine(Engine, Protocol):
    """The engine of a URL. That of a Django test is not one, since it has no connection of its own."""

    def tables(self, side: Side) -> Tables:
        """A new connection, for a copy. It migrates nothing, and the engine need not be open."""
