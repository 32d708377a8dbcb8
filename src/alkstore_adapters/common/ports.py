"""Puts an engine's ports together."""

from collections.abc import Callable, Sequence

from alkstore_adapters.common import jobs
from alkstore_adapters.common.catalog import Catalog
from alkstore_domain.ports.engine import Clock, Ports
from alkstore_domain.ports.jobs import Settlement
from alkstore_domain.timing import Micros, instant


def assemble(sql: Catalog, pack: Callable[[Sequence[str]], str], settlement: Settlement) -> Ports:
    """`pack` turns payloads into the one parameter that the engine's `{each_payload}` reads."""
    return Ports(
        intake=jobs.SqlIntake(sql, pack),
        claims=jobs.SqlClaims(sql),
        settlement=settlement,
        upkeep=jobs.SqlUpkeep(sql),
        inspection=jobs.SqlInspection(sql),
        administration=jobs.SqlAdministration(sql),
    )


def read_micros(clock: Clock) -> Callable[[], Micros]:
    return lambda: instant("clock.now()", clock.now())
