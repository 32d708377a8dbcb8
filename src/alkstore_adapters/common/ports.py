"""Puts an engine's ports together."""

from collections.abc import Callable

from alkstore_adapters.common import flow, jobs
from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.operations import SqlRoster, SqlSurvey
from alkstore_adapters.common.schedules import SqlSchedules
from alkstore_adapters.common.streams import SqlOffsets
from alkstore_domain.ports.engine import Clock, Ports
from alkstore_domain.ports.jobs import Settlement, Upkeep
from alkstore_domain.ports.locks import Locks
from alkstore_domain.ports.monitoring import Examination
from alkstore_domain.ports.notifications import Notifier
from alkstore_domain.ports.streams import Events
from alkstore_domain.units import Micros, instant


def assemble(
    sql: Catalog,
    *,
    settlement: Settlement,
    upkeep: Upkeep,
    events: Events,
    notifier: Notifier,
    locks: Locks,
    examination: Examination,
) -> Ports:
    """An engine brings the ports that it does its own way."""
    return Ports(
        intake=jobs.SqlIntake(sql),
        claims=jobs.SqlClaims(sql),
        settlement=settlement,
        upkeep=upkeep,
        inspection=jobs.SqlInspection(sql),
        administration=jobs.SqlAdministration(sql),
        twins=flow.SqlTwins(sql),
        slots=flow.SqlSlots(sql),
        gates=flow.SqlGates(sql),
        rates=flow.SqlRates(sql),
        events=events,
        offsets=SqlOffsets(sql),
        notifier=notifier,
        locks=locks,
        schedules=SqlSchedules(sql),
        roster=SqlRoster(sql),
        survey=SqlSurvey(sql),
        examination=examination,
    )


def read_micros(clock: Clock) -> Callable[[], Micros]:
    return lambda: instant("clock.now()", clock.now())
