"""Flow control through tasks and workers."""

import pytest

import alkstore

pytestmark = pytest.mark.contract(version="1.0.0", adr=14)


def test_a_duplicate_request_gets_the_first_ones_handle(app, task, twin, work):
    @task()
    def double(n: int) -> int:
        return 2 * n

    first, second = (twin(double.using(unique_key="k")).enqueue(n) for n in (1, 2))
    work(app)
    assert (second.id, twin(second).result(timeout=0)) == (first.id, 2)


def test_tasks_with_one_key_run_one_at_a_time_however_each_ends(app, task, twin, work):
    queue, ran = app.store.queue("default"), []

    @task()
    def step(ending: str) -> None:
        ran.append((ending, queue.stats().processing))
        if ending == "cancel":
            queue.cancel(alkstore.current_job().job.id)
        elif ending == "ack":
            with app.store.transaction() as tx:
                alkstore.current_job().ack(tx=tx)
        elif ending != "return":
            raise {"raise": ValueError(), "fail": alkstore.Fail("no"), "snooze": alkstore.Snooze(60)}[ending]

    endings = ["return", "raise", "fail", "snooze", "cancel", "ack", "return"]
    twin(step.using(concurrency_key="k")).enqueue_many([{"ending": ending} for ending in endings])
    work(app)
    assert ran == [(ending, 1) for ending in endings]


def test_a_paused_queue_runs_no_task_and_keeps_no_burst_waiting(app, task, twin, work):
    queue, ran = app.store.queue("default"), []

    @task()
    def note() -> None:
        ran.append("ran")

    queue.pause()
    twin(note).enqueue()
    work(app)
    assert ran == []
    queue.resume()
    work(app)
    assert ran == ["ran"]


def test_a_burst_worker_waits_out_a_throttle(make_app, twin, handler):
    app, starts = make_app(clock=None), []

    @app.task
    @handler
    def note() -> None:
        starts.append(alkstore.current_job().job.claimed_at)

    app.store.queue("default").throttle(20, 1)
    twin(note).enqueue_many([{}] * 3)
    twin(app).run_worker(burst=True)
    assert len(starts) == 3
    assert (max(starts) - min(starts)).total_seconds() >= 0.1
