"""A store that was not told of its pooler."""

from contextlib import closing

import psycopg.conninfo
import pytest

from alkstore import InvalidArgument
from tests.faults.pgbouncer.test_sessions import STATE
from tests.support.pgbouncer import SERVER_CONNECTIONS, behind_pgbouncer
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

UNTOLD = {"pooler": False, "listen_url": None}
POLLING = "so waiters poll"
PREPARED = "SELECT name, statement FROM pg_prepared_statements"


def test_reading_a_job_never_runs_another_stores_statement(open_store):
    canceller, reader = (open_store(**UNTOLD).queue("emails") for _ in range(2))
    ids = open_store().queue("emails").enqueue_many(range(4 * SERVER_CONNECTIONS))
    for job_id in ids:
        assert not canceller.cancel(10**9)
        assert reader.get_job(job_id).id == job_id
    assert reader.stats().ready == len(ids)


def test_nothing_is_left_in_the_applications_sessions(open_store, connect, database):
    queue, caller = open_store(**UNTOLD).queue("emails"), connect(prepare_threshold=5)
    for number in range(12):
        queue.enqueue(number, tx=caller)
        caller.commit()
        assert queue.claim(timeout=5).ack()
    assert queue.claim(timeout=0.1) is None

    for _ in range(2 * SERVER_CONNECTIONS):
        assert database.connect().execute(STATE).fetchall() == []


def test_it_says_once_that_waiters_poll_and_refuses_to_listen(open_store, caplog):
    store = open_store(**UNTOLD)
    with pytest.raises(InvalidArgument, match="listen_url"):
        store.listen("orders")
    assert caplog.text.count(POLLING) == 1


def assert_it_listens(store):
    with closing(store.listen("orders")) as listener:
        store.notify("orders", "hello")
        assert listener.recv(timeout=10).payload == "hello"


def test_a_listen_url_is_enough(open_store, caplog):
    assert_it_listens(open_store(pooler=False))
    assert POLLING not in caplog.text


def prepared_by(store):
    with store.transaction() as tx:
        return dict(tx.execute(PREPARED))


@pytest.mark.direct
def test_a_session_pooler_still_listens(database, open_store, caplog):
    with behind_pgbouncer(database, "session"), closing(open_store(database.url, **UNTOLD)) as store:
        assert_it_listens(store)
        job_id = store.queue("emails").enqueue("x")
        assert store.queue("emails").claim().id == job_id
    assert POLLING not in caplog.text


@pytest.mark.direct
def test_a_plain_proxy_is_not_taken_for_a_pooler(database, open_store):
    port = int(psycopg.conninfo.conninfo_to_dict(database.url)["port"])
    with Proxy(port) as proxy, closing(open_store(proxy.route(database.url), pool_size=1)) as store:
        assert_it_listens(store)
        assert prepared_by(store)


@pytest.mark.direct
def test_one_name_is_one_statement_in_every_session(open_store):
    first, second = open_store(pool_size=1), open_store(pool_size=1)
    first.queue("emails").cancel(1)
    second.queue("emails").get_job(1)
    second.queue("emails").cancel(1)
    assert prepared_by(first).items() < prepared_by(second).items()


@pytest.mark.direct
@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_maintenance_vacuums_through_a_pooler(database, open_store, mode):
    jobs = database.table("jobs")
    with closing(open_store()) as store:  # a backend reports its statistics when it ends
        database.execute(f"ALTER TABLE {jobs} SET (autovacuum_enabled = off)")
        store.queue("emails").enqueue_many(range(20_000))
    database.execute(f"DELETE FROM {jobs}")
    statistics = f"SELECT pg_stat_get_{{}}('{jobs}'::regclass)"
    wait_until(lambda: database.execute(statistics.format("dead_tuples")) == [(20_000,)], interval=0.05)

    with behind_pgbouncer(database, mode), closing(open_store(database.url, **UNTOLD)) as store:
        store.maintain()
    wait_until(lambda: database.execute(statistics.format("vacuum_count")) == [(1,)], interval=0.05)
