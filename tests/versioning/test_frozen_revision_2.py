"""What revision 2 added is still read from its frozen dumps."""

from contextlib import closing

import pytest

import alkstore
from alkstore.testing import ManualClock
from tests.support.copying import contents
from tests.support.jobs import claimed
from tests.versioning.freeze import FROZEN_AT, Workflow


@pytest.fixture
def revision():
    return 2


@pytest.fixture
def clock():
    return ManualClock(FROZEN_AT)


@pytest.fixture
def store(frozen, open_store, clock):
    return open_store(clock=clock)


def test_every_table_has_a_row(frozen):
    assert [table for table, rows in contents(frozen).items() if not rows] == []


def test_a_jobs_record_and_retry_delays(store, clock):
    (job,) = store.find_jobs(task="refund", args={"order": 4711}, meta={"request": "r-1"})
    queue = store.queue("flows")
    assert (job.reason, job.error_type) == ("failed", "builtins.KeyError")
    assert [(each.number, each.error_type) for each in queue.history(job.id)] == [(1, "builtins.KeyError")]
    clock.advance(60)
    queue.claim().retry("again")
    assert (queue.get_job(job.id).run_at - clock.now()).total_seconds() == 600


def test_a_halted_order_key(store):
    queue = store.queue("ordered")
    assert (queue.stats().halted_keys, queue.claim()) == (1, None)
    queue.purge("dead")
    assert claimed(queue) == ["halted"]


def test_a_debounced_job_keeps_its_first_enqueue(store, clock):
    queue = store.queue("debounced")
    clock.advance(25)
    queue.enqueue("last edit", debounce_key="k", delay=30, max_delay=45)
    clock.advance(20)
    assert claimed(queue) == ["last edit"]


def test_fair_keys_and_their_turn(store):
    queue = store.queue("fair")
    assert [(job.fair_key, job.fair_weight) for job in queue.jobs()] == [("a", 1)] * 2 + [("b", 2)] * 3
    assert queue.claim().payload == "b1"


def test_a_schedules_meta(store, clock):
    clock.advance(2 * 3600)
    store.tick()
    assert store.queue("jobs").jobs()[-1].meta == {"by": "cron"}


def test_task_figures(store):
    stats = store.task_stats()["refund"]
    assert (stats.done, stats.retried, stats.dead, round(stats.wait_p50_s), round(stats.run_p50_s)) == (2, 0, 1, 1, 2)


def test_a_half_finished_workflow_completes(frozen, clock):
    with closing(alkstore.App(frozen.url, clock=clock, **frozen.options)) as app:
        workflow = Workflow(app)
        (job,) = app.store.find_jobs(task="fulfil")
        assert (job.waiting_for, job.progress) == ("shipped", {"paid": 42})
        run = workflow.fulfil.handle(job.id)
        run.send("unread", "second", key="once")
        clock.advance(86400)
        app.drain()
        assert run.result(timeout=0) == [42, "fragile", [0, 1], "first"]
        assert workflow.charges == []
