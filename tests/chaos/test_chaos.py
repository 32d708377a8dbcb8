"""Real processes work on through a seeded series of faults, and then their history is checked.

`make chaos` runs it at length. The seed fixes the faults, their victims and their lengths, but not the timing of
the processes. On Postgres the async ones connect through a proxy, so a stall cuts off only some.
"""

import os
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.chaos import checker, flows, roles
from tests.chaos.faults import PostgresFaults, SqliteFaults
from tests.chaos.fleet import PRODUCERS, Fleet
from tests.chaos.history import gather
from tests.chaos.journal import Journal
from tests.support.databases import PostgresDatabase
from tests.support.processes import Children, StoreAddress
from tests.support.proxy import Proxy

FAULTS = int(os.environ.get("CHAOS_FAULTS", "20"))
SEED = int(os.environ.get("CHAOS_SEED", "1729"))
ROLL_CALL_EVERY = 10

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the full disk needs prlimit")


@pytest.fixture
def postgres_database(own_cluster):
    database = PostgresDatabase(own_cluster.url)
    database.execute(f"CREATE SCHEMA {database.user_schema}")
    yield database
    database.close()


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal") as journal:
        yield journal


@pytest.fixture
def faults(request, database, journal):
    for statement in roles.TABLES:
        database.execute(statement)
    with ExitStack() as stack:
        kind, far_url, extras = SqliteFaults, database.url, ()
        if database.engine == "postgres":
            cluster = request.getfixturevalue("own_cluster")
            proxy = stack.enter_context(Proxy(cluster.port))
            kind, far_url, extras = PostgresFaults, proxy.route(database.url), (cluster, proxy)
        addresses = {
            "sync": StoreAddress(database.url, database.options),
            "async": StoreAddress(far_url, database.options, "async"),
        }
        with addresses["sync"].open():
            pass  # The processes are too impatient to wait for one another's migration.
        fleet = Fleet(stack.enter_context(Children()), journal, addresses, SEED)
        yield kind(fleet, database, random.Random(SEED), *extras)


def inject(faults):
    """Deals from a shuffled deck, so that even a short run has every kind."""
    fleet, chance, deck, injected = faults.fleet, faults.chance, [], Counter()
    for number in range(FAULTS):
        if number % ROLL_CALL_EVERY == 0:
            fleet.wait_until_each_has_worked()
        deck = deck or chance.sample(faults.deck(), len(faults.deck()))
        fault = deck.pop()
        injected[fault.__name__] += 1
        outlasts_leases, with_a_kill = chance.random() < 0.25, chance.random() < 0.1
        with fault():
            time.sleep(roles.LEASE_S * (chance.uniform(1.1, 1.6) if outlasts_leases else chance.uniform(0, 0.25)))
            if with_a_kill and fault != faults.sigkill:
                fleet.kill(faults.victim())
                injected["sigkill during another"] += 1
        fleet.fill()
        fleet.wait_for_more("committed", "acked")
    fleet.wait_until_each_has_worked()
    return injected


def drain(fleet, journal, database, store):
    fleet.wait_for(lambda: {kind for kind, *_ in journal.entries["requested"]} == set(flows.KINDS), "each kind of flow")
    for post in PRODUCERS:
        fleet.kill(post)
    stream = store.stream("orders")

    def work_left():
        # A killed producer's commit may still be on its way, until the server has seen its connection close.
        busy = database.engine == "postgres" and database.execute(
            "SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND backend_type = 'client backend'"
        )
        behind = stream.head() - min(stream.get_offset("totals"), journal.entries["read"][-1][1])
        queues = [store.queue(name).stats() for name in ("orders", "flows", *flows.FLOOD_QUEUES.values())]
        return bool(busy) + abs(behind) + sum(stats.ready + stats.scheduled + stats.processing for stats in queues)

    def clear(what):
        """The deadline is for progress, because a long run on a busy machine leaves a long backlog."""
        while left := work_left():
            fleet.wait_for(lambda left=left: work_left() < left, f"{what} to shrink")

    clear("the backlog")
    flows.flood(store)
    clear("the flood")
    for post in list(fleet.members):
        fleet.kill(post)


@pytest.mark.timeout(180 + 3 * FAULTS)
def test_the_guarantees_hold_through_faults(faults, journal, database):
    started = time.monotonic()
    faults.fleet.fill()
    injected = inject(faults)
    with StoreAddress(database.url, database.options).open() as store:
        drain(faults.fleet, journal, database, store)
        history = gather(journal.entries, database, store)

    print(f"{database.engine}, seed {SEED}, {time.monotonic() - started:.0f} s: {dict(sorted(injected.items()))}")
    print(
        f"{len(history.effects)} jobs in {len(history.starts)} starts, {len(history.stream)} events,"
        f" {len(history.orders)} orders, {len(history.rolled_back)} rolled back,"
        f" {journal.count('in doubt')} commits in doubt, {journal.count('error')} database errors,"
        f" {sum(hold.fence is not None for hold in history.holds)} lock holds"
    )
    print(
        f"requests: {dict(Counter(request.kind for request in history.flows.requests))},"
        f" failed attempts: {dict(Counter(str(f.error_type) for job in history.flows.jobs for f in job.failures))}"
    )
    assert checker.violations(history) == {}
    assert len(history.effects) >= FAULTS
    assert len(history.flows.turns) == len(flows.FLOOD_QUEUES) * (flows.FLOOD + 1)
    if database.engine == "sqlite":
        assert database.execute("PRAGMA integrity_check") == [("ok",)]
