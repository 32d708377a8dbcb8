"""A store that has reached a standby, or a read-only database, finds its way back to a primary."""

import time
from contextlib import closing, suppress

import pytest

from alkstore import Busy, Timeout
from tests.faults.worker.rig import NEVER_LAPSES, Rig, call, logged
from tests.support.waiting import wait_until


@pytest.fixture
def standby(cluster, open_store):
    open_store().close()  # so that the standby starts with the schema
    with cluster.standby() as standby:
        yield standby


def both(first, second):
    return f"postgresql://postgres@127.0.0.1:{first.port},127.0.0.1:{second.port}/postgres"


def enqueue_soon(queue):
    def attempt():
        with suppress(Busy):
            return queue.enqueue("work")

    return wait_until(attempt, 10, interval=0.05)


def test_connections_to_a_standby_are_dropped_once_the_primary_is_back(open_store, cluster, standby):
    queue = open_store(both(cluster, standby)).queue("emails")
    cluster.stop()
    assert queue.stats().ready == 0
    with pytest.raises(Busy, match="read-only"):
        queue.enqueue("work")
    cluster.start()
    enqueue_soon(queue)
    assert queue.stats().ready == 1


def test_a_primary_is_found_behind_a_standby_that_the_url_names_first(open_store, cluster, standby):
    store = open_store(both(standby, cluster))
    enqueue_soon(store.queue("emails"))
    with closing(store.listen("orders")) as listener:
        store.notify("orders", "hello")
        wait_until(lambda: listener.recv(timeout=1).payload == "hello")


def test_a_worker_goes_on_when_the_primary_is_back_and_when_the_standby_takes_over(
    database, cluster, standby, api, tmp_path
):
    with Rig(both(cluster, standby), database.options, tmp_path) as rig:
        worker = rig.start()
        rig.assert_jobs_are_worked()
        cluster.stop()
        logged(worker, "read-only")
        cluster.start()
        assert rig.settled(rig.enqueue(call(f"{api}_echo", key="back"), **NEVER_LAPSES)).result == "back"

        cluster.stop()
        standby.promote()
        assert rig.settled(rig.enqueue(call(f"{api}_echo", key="over"), **NEVER_LAPSES)).result == "over"


def test_connections_made_while_the_database_was_read_only_are_dropped(open_store, database):
    open_store().close()
    admin = database.connect(autocommit=True)
    admin.execute("ALTER DATABASE postgres SET default_transaction_read_only = on")
    try:
        store = open_store()
        with pytest.raises(Busy, match="read-only"), store.transaction() as tx:
            store.queue("emails").enqueue("work", tx=tx)
        assert store.queue("emails").stats().ready == 0
    finally:
        admin.execute("ALTER DATABASE postgres RESET default_transaction_read_only")
    enqueue_soon(store.queue("emails"))


@pytest.mark.parametrize("api", ["sync"])
def test_a_refused_listen_backs_off_and_warns_once(open_store, standby, caplog):
    job_id = open_store().queue("emails").enqueue("work")
    queue = open_store(standby.url).queue("emails")
    wait_until(lambda: queue.get_job(job_id))
    began = time.monotonic()
    with pytest.raises(Timeout):
        queue.wait_result(job_id, timeout=3)

    assert 2 <= standby.log.count("cannot execute LISTEN during recovery") <= 7 + time.monotonic() - began
    assert caplog.text.count("until the listener reconnects") == 1
