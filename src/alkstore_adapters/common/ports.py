"""Puts an engine's ports together."""

from collections.abc import Callable
from functools import partial

from alkstore_adapters.common import flow, jobs
from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.operations import SqlAdminQueries, SqlWorkerRegistry
from alkstore_adapters.common.schedules import SqlSchedules
from alkstore_adapters.common.streams import SqlOffsets
from alkstore_domain import validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.ports.engine import Clock, Ports
from alkstore_domain.ports.jobs import JobCompletions, JobMaintenance
from alkstore_domain.ports.locks import Locks
from alkstore_domain.ports.monitoring import Introspection
from alkstore_domain.ports.notifications import Notifier
from alkstore_domain.ports.streams import Events
from alkstore_domain.units import Micros


def assemble(
    sql: Catalog,
    *,
    settlement: JobCompletions,
    upkeep: JobMaintenance,
    events: Events,
    notifier: Notifier,
    locks: Locks,
    examination: Introspection,
) -> Ports:
    """An engine brings the ports that it does its own way."""
    return Ports(
        now=partial(jobs.read_clock, sql),
        inserts=jobs.SqlJobInserts(sql),
        claims=jobs.SqlJobClaims(sql),
        completions=settlement,
        jobs=jobs.SqlJobs(sql),
        maintenance=upkeep,
        concurrency=flow.SqlConcurrencyKeys(sql),
        controls=flow.SqlQueueControls(sql),
        rate_limits=flow.SqlRateLimits(sql),
        events=events,
        offsets=SqlOffsets(sql),
        notifier=notifier,
        locks=locks,
        schedules=SqlSchedules(sql),
        workers=SqlWorkerRegistry(sql),
        admin=SqlAdminQueries(sql),
        introspection=examination,
    )


def read_micros(clock: Clock) -> Callable[[], Micros]:
    return lambda: unwrap(validation.instant("clock.now()", clock.now()))
