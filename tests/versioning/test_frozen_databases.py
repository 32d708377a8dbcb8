"""A database of any released revision opens whole. These tests read what revision 1 could already store."""

from datetime import timedelta

import pytest

import alkstore
from alkstore.testing import ManualClock
from alkstore_app.admin import Admin
from tests.versioning.freeze import FROZEN_AT


@pytest.fixture(params=[1, 2])
def revision(request):
    return request.param


@pytest.fixture
def clock():
    return ManualClock(FROZEN_AT)


@pytest.fixture
def store(frozen, open_store, clock):
    return open_store(clock=clock)


def test_jobs_in_every_state(store, clock):
    queue = store.queue("jobs")
    done, dead, retried, processing, ready = jobs = queue.jobs()
    assert [(job.id, job.state, job.attempts) for job in jobs] == [
        (1, "done", 1),
        (2, "dead", 1),
        (3, "pending", 1),
        (4, "processing", 1),
        (5, "pending", 0),
    ]
    assert {(j.max_attempts, j.backoff_base_s, j.done_retention_s, j.dead_letter_retention_s) for j in jobs} == {
        (4, 2, 3600, 7200)
    }
    assert (done.result, done.finished_at) == ({"big": 2**70}, FROZEN_AT)
    assert (dead.last_error, dead.died_at) == ("it broke", FROZEN_AT)
    assert (retried.last_error, retried.run_at) == ("not yet", FROZEN_AT + timedelta(seconds=60))
    assert (processing.worker_id, processing.claim_expires_at) == ("w", FROZEN_AT + timedelta(seconds=300))
    assert (ready.payload, ready.priority) == ({"text": "naïve \0 \ud800 😀"}, 7)
    assert ready.expires_at == FROZEN_AT + timedelta(seconds=900)
    assert queue.enqueue("again", unique_key="once") == 5
    clock.advance(300)
    assert [claim.id for claim in queue.claim_batch(9)] == [5, 4, 3]
    clock.advance(3300)
    store.maintain()
    assert (queue.get_job(1), queue.get_job(2).state) == (None, "dead")


def test_a_deleted_jobs_id_does_not_return(store, revision):
    assert store.queue("jobs").enqueue("new") == {1: 10, 2: 23}[revision]


def test_flow_control(store, clock):
    gated = store.queue("gated").stats()
    assert (gated.paused, gated.throttle) == (True, alkstore.Throttle(3, 60, 2))
    assert store.rate_delay("partner", 1, 60) == 60
    assert store.queue("keyed").claim() is None
    clock.advance(300)
    assert store.queue("keyed").claim().payload == "parked"


def test_streams_and_notifications(store):
    events = store.stream("events")
    assert [(e.offset, e.key, e.payload) for e in events.read_since(0)] == [(2, "k", "kept"), (3, None, "staged")]
    assert events.consumers() == {"totals": alkstore.ConsumerStats(2, 1)}
    assert events.publish("new") == 4
    with store.listen("channel") as listener:
        store.notify("channel", "new")
        assert listener.recv(timeout=30).payload == "new"


def test_locks_and_the_outbox(store, clock, frozen):
    ((fence,),) = frozen.execute(f"SELECT fence FROM {frozen.table('locks')}")
    assert store.try_lock("lock", 1) is None
    clock.advance(120)
    assert store.try_lock("lock", 1).fence > fence
    assert store.outbox("hooks").queue.claim().payload == "message"


def test_schedules(store, clock):
    assert [(s.name, s.spec, s.tz, s.catch_up, s.paused) for s in store.schedules()] == [
        ("nightly", "0 3 * * *", "Europe/Berlin", 2, False),
        ("paused", "@every 5m", "UTC", 64, True),
    ]
    clock.advance(2 * 3600)
    assert store.tick() == 1
    fired = store.queue("jobs").jobs()[-1]
    assert (fired.payload, fired.priority, fired.max_attempts, fired.scheduled_for) == ("fired", 1, 4, clock.now())


@pytest.mark.parametrize("api", ["sync"])
def test_workers_and_their_history(store):
    (worker,) = Admin(store).workers()
    assert (worker.host, worker.queues, worker.tasks, worker.running) == ("host", ["jobs"], ["task"], [4])
    assert list(Admin(store).counts("jobs", 1).values()) == [(1, 1, 1)]


def test_a_schema_that_is_too_new_is_refused_untouched(frozen, open_store):
    def contents():
        if frozen.engine == "sqlite":
            return frozen.path.read_bytes()
        return [frozen.execute(f"SELECT xmin, * FROM {frozen.table(table)}") for table in ("meta", "jobs")]

    frozen.execute(f"UPDATE {frozen.table('meta')} SET revision = 9999, oldest_usable = 9999")
    before = contents()
    with pytest.raises(alkstore.DatabaseError, match="upgrade alkstore"):
        open_store()
    assert contents() == before
