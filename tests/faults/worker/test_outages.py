"""A worker whose database or whose own loops fail resumes or exits. It is never alive and idle."""

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call, logged
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

KINDS = ("sync", "async")


def assert_outcomes_outlast(rig, begin_outage, end_outage):
    ids = rig.enqueue_many([call(f"{kind}_gated", key=kind) for kind in KINDS], **NEVER_LAPSES)
    worker = rig.start(busy_timeout_s=0.3, consumer="sync", schedule="* * * * * *")
    rig.noted("start", count=2)

    begin_outage()
    rig.journal.open_gate()
    rig.noted("end", count=2)
    logged(worker, "the worker is waiting for the database")
    rig.outlast(1)
    ticks = len(rig.journal.notes("tick"))
    end_outage()

    logged(worker, "the worker has resumed")
    assert [(job.result, job.attempts) for job in map(rig.settled, ids)] == [("sync", 1), ("async", 1)]
    rig.assert_jobs_are_worked()
    rig.store.stream("events").publish("afterwards")
    rig.noted("end", "afterwards")
    rig.noted("tick", count=ticks + 2)
    assert len(rig.journal.notes("up")) == 1
    assert "Traceback" not in worker.log


def test_outcomes_are_written_once_the_database_is_unlocked(rig, database):
    lock = {"sqlite": "BEGIN IMMEDIATE", "postgres": f"LOCK TABLE {database.table('jobs')}"}[database.engine]
    blocker = database.connect()

    assert_outcomes_outlast(rig, lambda: blocker.execute(lock), blocker.rollback)


def test_outcomes_are_written_once_the_server_is_back(rig_on_own_cluster, own_cluster):
    assert_outcomes_outlast(rig_on_own_cluster, lambda: own_cluster.stop("immediate"), own_cluster.start)


def test_a_worker_gets_past_connections_that_have_gone_silent(rig_on_own_cluster, own_cluster):
    rig = rig_on_own_cluster
    with Proxy(own_cluster.port) as proxy:
        job_id = rig.enqueue(call("async_gated", key="job"), **NEVER_LAPSES)
        rig.start(url=proxy.route(own_cluster.url), busy_timeout_s=0.5)
        rig.noted("start")

        proxy.stall()
        proxy.admit_new_connections()
        rig.journal.open_gate()

        assert rig.settled(job_id).attempts == 1
        rig.assert_jobs_are_worked()
        assert len(rig.journal.notes("up")) == 1


@pytest.mark.parametrize("supervised", [True, False])
def test_sigterm_works_while_the_database_is_silent(rig_on_own_cluster, own_cluster, supervised):
    rig = rig_on_own_cluster
    with Proxy(own_cluster.port) as proxy:
        rig.enqueue(call("async_gated", key="job"))
        # Longer than the test's patience, so that it is not this timeout that lets the worker go.
        setup = {"url": proxy.route(own_cluster.url), "busy_timeout_s": 100, "consumer": "async"}
        worker = rig.start("--grace", 0.1, **setup) if supervised else rig.start_unsupervised(0.1, **setup)
        [start] = rig.noted("start")

        proxy.stall()
        rig.outlast(1)

        assert worker.stop() == 0
        assert rig.has_ended(start.pid)
        assert rig.journal.story("job") == ["start", "cancelled"]


def break_loop(rig, loop):
    rig.enqueue(call("break_thread", name=f"alkstore-{loop}"), max_attempts=1)
    rig.journal.open_gate()


@pytest.mark.parametrize("engine", ["sqlite"])
@pytest.mark.parametrize("loop", ["dispatcher", "maintenance", "scheduler", "consumer-0"])
def test_a_worker_exits_with_an_error_when_one_of_its_loops_dies(rig, loop):
    worker = rig.start_unsupervised(consumer="sync", schedule="* * * * * *")
    rig.noted("tick")

    break_loop(rig, loop)

    assert worker.wait() == 1
    assert "MemoryError" in worker.log


@pytest.mark.parametrize("engine", ["sqlite"])
@pytest.mark.parametrize("before", ["sync_nothing", "leave_a_thread_behind", "leave_the_executor_busy"])
def test_a_process_whose_loop_died_is_replaced_even_if_it_cannot_exit(rig, before):
    rig.start()
    assert rig.settled(rig.enqueue(call(before))).state == "done"

    break_loop(rig, "dispatcher")

    first, _ = rig.noted("up", count=2)
    wait_until(lambda: rig.has_ended(first.pid))
    rig.assert_jobs_are_worked()
