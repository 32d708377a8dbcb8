"""`store.task_stats`."""

import time
from datetime import datetime, timedelta

import pytest

from alkstore import InvalidArgument, Snooze, TaskStats

pytestmark = pytest.mark.contract(version="1.1.0", adr=29)


def test_attempts_are_counted_by_task_and_outcome_across_workers(app, task, twin, store, clock):
    @task(name="divide", max_attempts=2)
    def divide(by: int) -> float:
        return 1 / by

    @task(name="snooze")
    def snooze() -> None:
        raise Snooze(86_400)

    snooze.enqueue()
    store.queue("default").enqueue("not a task")
    for batch in ((1, 2, 0), (3,)):
        for by in batch:
            divide.enqueue(by)
        twin(app).run_worker(burst=True)
    clock.advance(600)
    twin(app).run_worker(burst=True)
    ((name, stats),) = store.task_stats().items()
    assert isinstance(stats, TaskStats)
    assert (name, stats.done, stats.retried, stats.dead) == ("divide", 3, 1, 1)


def test_a_job_waits_from_when_it_is_due(app, task, twin, store, clock):
    nothing = task(name="nothing")(lambda: None)
    for delay in (0, 0, *[970] * 8):
        nothing.using(delay=delay).enqueue()
    clock.advance(1000)
    twin(app).run_worker(burst=True)
    stats = store.task_stats()["nothing"]
    assert (stats.wait_p50_s, stats.wait_p95_s) == pytest.approx((30, 1000), rel=0.2)


def test_a_job_runs_for_as_long_as_its_handler(app, task, twin, store):
    measured = []

    @task(name="nap")
    def nap() -> None:
        began = time.monotonic()
        time.sleep(0.05)
        measured.append(time.monotonic() - began)

    nap.enqueue()
    began = time.monotonic()
    twin(app).run_worker(burst=True)
    assert measured[0] * 0.8 <= store.task_stats()["nap"].run_p50_s <= (time.monotonic() - began) * 1.2


def test_the_default_is_an_hour_and_a_day_is_kept(app, task, store, clock):
    task(name="nothing")(lambda: None).enqueue()
    app.run_worker(burst=True)
    began = clock.now()
    clock.advance(timedelta(minutes=59))
    assert list(store.task_stats()) == ["nothing"]
    clock.advance(timedelta(minutes=2))
    store.maintain()
    assert (store.task_stats(), list(store.task_stats(since=began))) == ({}, ["nothing"])
    clock.advance(timedelta(days=1))
    store.maintain()
    assert store.task_stats(since=began) == {}


@pytest.mark.parametrize("since", [datetime.fromisoformat("2030-01-01"), 3600, "1h"])
def test_since_must_be_an_aware_datetime(store, since):
    with pytest.raises(InvalidArgument, match="since"):
        store.task_stats(since)
