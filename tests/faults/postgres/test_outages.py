"""The server ends our connections, restarts, or stays down."""

import pytest

import alkstore
from tests.support.waiting import PATIENCE_S, start_waiting, wait_until


def backends(database, application):
    rows = database.execute("SELECT pid FROM pg_stat_activity WHERE application_name = %s", [application])
    return {pid for (pid,) in rows}


def terminate(database, application):
    pids = wait_until(lambda: backends(database, application))
    database.execute("SELECT pg_terminate_backend(pid) FROM unnest(%s::int[]) AS pid", [list(pids)])
    wait_until(lambda: not pids & backends(database, application))


def test_a_killed_listener_is_replaced_and_misses_no_job(live_store, database):
    queue = live_store.queue("jobs")
    waiter = start_waiting(queue.claim, timeout=None)

    terminate(database, "alkstore-listener")
    job_id = queue.enqueue("during the gap")

    assert waiter.result().id == job_id
    waiter = start_waiting(queue.claim, timeout=None)
    wait_until(lambda: len(backends(database, "alkstore-listener")) == 1)
    job_id = queue.enqueue("after the gap")
    assert waiter.result().id == job_id


def test_a_connection_killed_in_the_pool_costs_no_call(live_store, database):
    queue = live_store.queue("jobs")
    queue.enqueue("before")

    terminate(database, "alkstore")
    queue.enqueue("after")

    assert [job.payload for job in queue.jobs()] == ["before", "after"]


def test_a_transaction_does_not_go_on_over_a_new_connection(live_store, database):
    queue = live_store.queue("jobs")

    def lose_the_connection_midway():
        with live_store.transaction() as tx:
            queue.enqueue("before", tx=tx)
            terminate(database, "alkstore")
            queue.enqueue("after", tx=tx)

    with pytest.raises(alkstore.DatabaseError):
        lose_the_connection_midway()

    assert queue.jobs() == []


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_waiters_calls_and_claims_outlast_a_restart(open_store, cluster, mode):
    store = open_store(busy_timeout_s=PATIENCE_S)
    queue = store.queue("jobs", done_retention_s=60)
    held_id = queue.enqueue("held")
    held = queue.claim()
    claimer = start_waiting(queue.claim, timeout=None)
    result = start_waiting(queue.wait_result, held_id)

    cluster.stop(mode)
    enqueuer = start_waiting(queue.enqueue, "during the gap")
    cluster.start()

    assert claimer.result().id == enqueuer.result()
    assert held.ack("finished")
    assert result.result() == "finished"


def test_a_long_outage_makes_calls_busy_while_waiters_wait(open_store, cluster):
    queue = open_store(busy_timeout_s=0.3).queue("jobs")
    waiter = start_waiting(queue.claim, timeout=None)

    cluster.stop()
    for _ in range(5):  # Long enough for the waiter's own poll to fail too.
        with pytest.raises(alkstore.Busy):
            queue.enqueue("refused")
    cluster.start()

    job_id = open_store().queue("jobs").enqueue("accepted")
    assert waiter.result().id == job_id
    assert [job.id for job in queue.jobs()] == [job_id]
