"""A worker's statements follow the queues that have work, and not the queues that it serves."""

import threading
from contextlib import contextmanager

import pytest

import alkstore
from alkstore_app.api.store import runtime_of
from alkstore_app.services.jobs.survey import survey
from alkstore_domain.polling import PollBackoff
from tests.engines.test_claim_plans import crowd, run_on_postgres, run_on_sqlite
from tests.support.waiting import in_background, wait_until

NAMES = [f"q{number}" for number in range(1000)]


@pytest.fixture
def app(database):
    app = alkstore.App(database.url, **database.options)
    yield app
    app.close()


@contextmanager
def working(app, **options):
    stop = threading.Event()
    worker = in_background(app.run_worker, stop=stop, queues=NAMES, **options)
    try:
        yield
    finally:
        stop.set()
        worker.result()


def test_idle_queues_cost_a_busy_one_no_statements_and_no_slots(app, statements):
    ran = []
    app.task(name="note", queue="q500")(lambda n: ran.append(n)).enqueue_many([{"n": n} for n in range(200)])
    app.run_worker(burst=True, queues=NAMES)
    assert sorted(ran) == list(range(200))
    assert statements["queue_snapshot"] < 10
    assert statements["queue_snapshots"] < 10


def test_a_commit_wakes_an_idle_worker_for_its_own_queue_alone(app, statements, monkeypatch):
    next_sleep = PollBackoff.next  # the polls that make up for a lost wake-up would hide one
    monkeypatch.setattr(PollBackoff, "next", lambda backoff, due_in_s: next_sleep(PollBackoff(3600), due_in_s))
    tasks = [app.task(name=name, queue=name)(lambda: None) for name in NAMES[::200]]
    with working(app):
        wait_until(lambda: statements["occupied_queues"] >= 2)
        for task in tasks:
            job = task.enqueue()
            wait_until(lambda job=job: job.job().state == "done")
    assert statements["queue_snapshot"] < 50


def test_a_job_in_an_idle_queue_starts_beside_an_endless_backlog(app):
    started = threading.Event()

    @app.task(name="again", queue="q0")
    def again():
        again.enqueue()
        started.set()

    other = app.task(name="other", queue="q999")(lambda: "ran")
    again.enqueue_many([{}] * 5)
    with working(app, concurrency=1):
        wait_until(started.is_set)
        assert other.enqueue().result(timeout=30) == "ran"
        assert other.using(delay=0.05).enqueue().result(timeout=30) == "ran"


@pytest.mark.parametrize("served", [2, 9, 1000])
@pytest.mark.parametrize("strangers", [0, 20])
@pytest.mark.parametrize("api", ["sync"])
def test_a_survey_finds_each_kind_of_work(store, clock, served, strangers):
    runtime, queue = runtime_of(store), store.queue("q1", visibility_timeout_s=10)
    for number in range(strangers):
        store.queue(f"other{number}").enqueue(0)

    def found():
        return runtime.run(survey(runtime.ports, set(NAMES[:served]), ()))[:3]

    nothing, due = ([], [], None), (["q1"], [], None)
    assert found() == nothing
    for options in ({}, {"fair_key": "k"}, {"order_key": "k"}):
        queue.enqueue(0, **options)
        assert found() == due
        assert queue.claim().ack()
        assert queue.claim() is None
    queue.enqueue(0, delay=5)
    assert found() == ([], [], 5_000_000)
    clock.advance(5)
    assert found() == due
    claim = queue.claim()
    assert found() == ([], [], 10_000_000)
    assert claim.ack()

    queue.enqueue_many([0, 1], concurrency_key="k")
    first = queue.claim()
    assert queue.claim() is None
    assert first.ack()
    assert found() == due  # only the key's recheck shows that the parked job may run
    assert queue.claim().ack()

    queue.throttle(1, per=3)
    queue.enqueue_many([0, 1], expires=7)
    assert queue.claim().ack()
    assert found() == ([], ["q1"], 3_000_000)
    queue.pause()
    assert found() == ([], [], 7_000_000)


@pytest.mark.parametrize("statistics", ["never analysed", "analysed when empty", "analysed when full"])
def test_a_survey_reads_neither_the_empty_queues_nor_the_backlogs(database, clock, statistics):
    op = survey(crowd(database, clock, statistics), {"q", *NAMES}, ())
    if database.engine == "sqlite":
        found, _, steps = run_on_sqlite(database, op)
        assert steps < 1000
    else:
        found, _ = run_on_postgres(database, op)
    assert (found.due, found.read) == (["q"], 4)


@pytest.mark.parametrize("api", ["sync"])
def test_a_survey_does_not_read_all_the_queues_that_others_serve(store):
    runtime = runtime_of(store)
    with store.transaction() as tx:
        for name in NAMES[:200]:
            store.queue(name).enqueue(0, tx=tx)
    found = runtime.run(survey(runtime.ports, set(NAMES[90:100]), {"q90"}))
    assert found.due == NAMES[91:100]
    assert found.read == 11
