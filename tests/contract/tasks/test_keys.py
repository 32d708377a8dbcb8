"""Keys on tasks and schedules, and the combinations that are refused everywhere."""

from functools import partial

import pytest

from alkstore import InvalidArgument, InvalidName, Snooze
from tests.support.jobs import run

pytestmark = pytest.mark.contract(version="1.1.0", adr=31)

KEYS = [
    {"order_key": "o", "skip_if_dead": True, "fair_key": "f", "fair_weight": 2.5, "unique_key": "u", "meta": {"n": 1}},
    {"concurrency_key": "c", "concurrency_limit": 3, "fair_key": "f"},
    {"debounce_key": "d"},
]


def options_of(job, names):
    return {name: getattr(job, name) for name in names}


def test_a_combination_that_is_not_supported_is_refused_by_name(store, app, clock):
    queue, plain = store.queue("default"), app.task(name="plain")(lambda: None)
    enqueues = [partial(queue.enqueue, 0), partial(store.outbox("hooks").enqueue, 0), plain.using]
    declarations = [
        lambda **options: app.task(name="keyed", **options)(lambda: None),
        lambda **options: store.schedule("keyed", "@daily", queue, **options),
    ]
    for call in enqueues + declarations:
        for one, other in [
            ("debounce_key", "unique_key"),
            ("debounce_key", "order_key"),
            ("debounce_key", "concurrency_key"),
            ("order_key", "concurrency_key"),
        ]:
            with pytest.raises(InvalidArgument, match=f"{one} cannot be combined with {other}"):
                call(**{one: "a", other: "b"})
    for call in [*enqueues, declarations[1]]:
        with pytest.raises(InvalidArgument, match="skip_if_dead needs an order_key"):
            call(skip_if_dead=True)
        with pytest.raises(InvalidArgument, match="fair_weight needs a fair_key"):
            call(fair_weight=2)
    for call in enqueues:
        with pytest.raises(InvalidArgument, match="debounce_key cannot be combined with run_at"):
            call(debounce_key="a", run_at=clock.now())
        with pytest.raises(InvalidArgument, match="max_delay needs a debounce_key"):
            call(max_delay=0)
    with pytest.raises(InvalidArgument, match="order_key cannot be combined with concurrency_key"):
        app.task(name="ordered", order_key="a")(lambda: None).using(concurrency_key="b")
    assert (store.queues(), list(store.schedules())) == ({}, [])


def test_bad_values_are_refused(store):
    queue = store.queue("default")
    for option in ["order_key", "fair_key", "debounce_key"]:
        for key in ["", "k" * 256, "a\0b"]:
            with pytest.raises(InvalidName, match=option):
                queue.enqueue(0, **{option: key})
        for key in [7, False, "__alkstore_order:k"]:
            with pytest.raises(InvalidArgument, match=option):
                queue.enqueue(0, **{option: key})
    for weight in [0, -1, 0.0009, 1001, float("nan"), True, "2"]:
        with pytest.raises(InvalidArgument, match="fair_weight"):
            queue.enqueue(0, fair_key="k", fair_weight=weight)
    with pytest.raises(InvalidArgument, match="max_delay"):
        queue.enqueue(0, debounce_key="k", max_delay=-1)
    with pytest.raises(InvalidArgument, match="skip_if_dead"):
        queue.enqueue(0, order_key="k", skip_if_dead="yes")
    assert queue.jobs() == []


def test_a_tasks_keys_and_meta_are_the_defaults_of_its_jobs(task, twin):
    for number, keys in enumerate(KEYS):
        keyed = task(name=f"keyed {number}", **keys)(lambda: None)
        assert options_of(twin(keyed).enqueue().job(), keys) == keys


def test_using_overrides_only_the_defaults_that_it_names(task, twin):
    keyed = task(name="keyed", **KEYS[0])(lambda: None)
    changes = {"order_key": "mine", "skip_if_dead": False, "meta": {"m": 2}}
    job = twin(keyed.using(**changes).using(fair_key=None, priority=1)).enqueue().job()
    assert options_of(job, KEYS[0]) == KEYS[0] | changes


def test_a_schedules_jobs_have_its_keys_and_meta(store, open_store, clock):
    for number, keys in enumerate(KEYS):
        store.schedule(f"keyed {number}", "@every 1m", "reports", **keys)
    clock.advance(60)
    assert open_store(clock=clock).tick() == len(KEYS)
    jobs = [claim.job for claim in store.queue("reports").claim_batch(10)]
    assert [options_of(job, keys) for job, keys in zip(sorted(jobs, key=lambda job: job.id), KEYS, strict=True)] == KEYS


def test_a_schedule_with_an_order_key_catches_up_one_boundary_at_a_time(store, clock):
    store.schedule("ledger", "@every 1m", "reports", "close", order_key="ledger")
    clock.advance(180)
    assert store.tick() == 3
    (first,) = store.queue("reports").claim_batch(10)
    assert first.ack()
    assert run(store.queue("reports")) == ["close", "close"]


def test_a_scheduled_task_with_a_unique_key_skips_a_boundary_while_its_last_run_is_live(app, task, clock):
    task(name="sync", schedule="@every 1m", unique_key="sync", visibility_timeout_s=600)(lambda: None)
    assert app.drain() == 0
    clock.advance(60)
    assert app.store.tick() == 1
    running = app.store.queue("default").claim()
    clock.advance(60)
    assert app.store.tick() == 0
    assert running.ack()
    assert app.drain() == 0
    clock.advance(60)
    assert app.drain() == 1


def test_tasks_run_in_order_through_a_retry_and_a_snooze(app, task, twin, work, clock):
    ran, setbacks = [], [ConnectionError(), Snooze(5)]

    @task(order_key="customer")
    def send(n: int):
        ran.append(n)
        if setbacks:
            raise setbacks.pop()

    for n in range(3):
        twin(send).enqueue(n)
    for expected in [[0], [0, 0], [0, 0, 0, 1, 2]]:
        work(app)
        assert ran == expected
        clock.advance(5)


def test_a_debounced_task_runs_once_with_its_last_arguments(app, task, twin, work, clock):
    @task(debounce_key="index", delay=10, max_delay=15)
    def reindex(version: int) -> int:
        return version

    first = twin(reindex).enqueue(1)
    clock.advance(9)
    assert twin(reindex).enqueue(2).id == first.id
    clock.advance(6)
    work(app)
    assert first.result(timeout=0) == 2


@pytest.mark.contract(version="1.1.0", adr=32)
def test_a_worker_takes_turns_between_tenants(app, task, twin):
    ran = []

    @task()
    def load(tenant: str):
        ran.append(tenant)

    for tenant in ["big"] * 8 + ["small"]:
        twin(load.using(fair_key=tenant)).enqueue(tenant)
    twin(app).run_worker(burst=True, concurrency=1)
    assert len(ran) == 9
    assert "small" in ran[:4]


def test_a_tasks_policy_applies_to_the_jobs_that_are_given_its_key(app):
    task = app.task(name="capped", concurrency_limit=4, fair_weight=2)(lambda: None)
    plain, keyed = task.enqueue().job(), task.using(concurrency_key="a", fair_key="a").enqueue().job()
    assert (plain.concurrency_limit, plain.fair_weight) == (None, 1)
    assert (keyed.concurrency_limit, keyed.fair_weight) == (4, 2)
    with pytest.raises(InvalidArgument, match="concurrency_limit must be"):
        app.task(name="wrong", concurrency_limit=0)(lambda: None)


def test_a_debounce_never_replaces_another_tasks_job(app):
    ran = []
    for name in ("index", "thumbnail"):
        app.task(name=name)(lambda name: ran.append(name)).using(debounce_key="document:7").enqueue(name)
    app.drain()
    assert ran == ["index", "thumbnail"]
