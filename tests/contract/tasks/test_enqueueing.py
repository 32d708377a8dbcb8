"""Calling and enqueueing tasks, and their handles."""

import asyncio
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

from alkstore import App, CodecError, InvalidArgument, JobFailed, JobNotFound, Timeout
from tests.support.blocking import unwrap
from tests.support.jobs import payloads, seconds

pytestmark = pytest.mark.contract(version="1.0.0", adr=12)


@dataclass
class Order:
    total: Decimal
    due: date


@pytest.fixture
def add(task):
    @task(name="add")
    def add(a: int, b: int = 10) -> int:
        return a + b

    return add


def test_calling_a_task_runs_it_in_place():
    app = App()

    @app.task
    async def double(n):
        return 2 * n

    assert (app.task(lambda n: -n)(1), asyncio.run(double(2))) == (-1, 4)


def test_a_job_has_the_documented_payload_and_defaults(add, twin):
    job = twin(twin(add).enqueue(1, b=2)).job()
    assert job.payload == {"task": "add", "kwargs": {"a": 1, "b": 2}}
    assert (job.queue, job.priority, job.visibility_timeout_s, job.done_retention_s) == ("default", 0, 30, 86400)


def test_anything_can_enqueue_a_task(app, add, twin, drain):
    job_id = app.store.queue("default", done_retention_s=60).enqueue({"task": "add", "kwargs": {"a": 1}})
    assert drain() == 1
    assert twin(add.handle(job_id)).result(timeout=0) == 11


def test_arguments_and_results_keep_their_types(task, twin, drain):
    @task()
    def split(order: "Order", *, self: bytes, **parts: Decimal) -> list[Order]:
        assert self == b"\0"
        return [Order(order.total * part, order.due) for part in parts.values()]

    handle = twin(split).enqueue(Order(Decimal("1.10"), date(2040, 1, 1)), self=b"\0", tx=Decimal(2))
    drain()
    assert twin(handle).result(timeout=0) == [Order(Decimal("2.20"), date(2040, 1, 1))]


def test_arguments_that_do_not_fit_are_refused_and_nothing_is_enqueued(app, add, twin):
    for args, kwargs in [((), {}), ((1, 2, 3), {}), ((1,), {"a": 1}), ((1,), {"c": 1})]:
        with pytest.raises(InvalidArgument, match="'add'"):
            twin(add).enqueue(*args, **kwargs)
    for value in ["1", None, 1.5, object()]:
        with pytest.raises(CodecError, match="argument 'a'"):
            twin(add).enqueue(value)
    for batch in [[{"a": 1}, {}], [{"a": 1}, (1, 2)], {"a": 1}]:
        with pytest.raises(InvalidArgument):
            twin(add).enqueue_many(batch)
    assert app.store.queues() == {}


def test_enqueue_many_gives_a_handle_for_each_in_order(add, twin, drain):
    assert twin(add).enqueue_many([]) == []
    handles = twin(add).enqueue_many({"a": a} for a in range(3))
    assert drain() == 3
    assert [twin(handle).result(timeout=0) for handle in handles] == [10, 11, 12]


def test_using_adds_options_and_leaves_the_task_as_it_was(task, twin, clock):
    @task(queue="emails", priority=3, max_attempts=5, backoff_base_s=2)
    def send(): ...

    def stamps(task):
        job = twin(task).enqueue().job()
        return job.queue, job.priority, job.max_attempts, job.backoff_base_s, job.run_at - clock.now()

    assert stamps(send.using(delay=60).using(max_attempts=1)) == ("emails", 3, 1, 2, seconds(60))
    assert stamps(send.using(priority=0)) == ("emails", 0, 5, 2, seconds(0))
    assert stamps(send) == ("emails", 3, 5, 2, seconds(0))
    with pytest.raises(InvalidArgument):
        send.using(max_attempts=0)


def test_using_a_transaction_commits_and_rolls_back_with_it(app, add, twin, connect):
    queue, connection = app.store.queue("default"), connect()
    bound = twin(add.using(tx=unwrap(connection)).using(priority=1))
    for outcome in ["rollback", "commit"]:
        bound.enqueue(1)
        bound.enqueue_many([{"a": 2}])
        assert payloads(queue) == []
        getattr(connection, outcome)()
    assert [payload["kwargs"] for payload in payloads(queue)] == [{"a": 1}, {"a": 2}]


def test_a_handle_waits_for_cancels_and_reports_on_its_job(app, add, twin):
    dead, pending = (twin(add.handle(handle.id)) for handle in add.enqueue_many([{"a": 1}, {"a": 2}]))
    app.store.queue("default").claim().fail("broken")
    with pytest.raises(JobFailed, match="broken"):
        dead.result()
    with pytest.raises(Timeout):
        pending.result(timeout=0.01)
    assert (dead.cancel(), pending.cancel(), pending.cancel(), pending.job()) == (False, True, False, None)
    with pytest.raises(JobNotFound):
        pending.result()
