# pyright: reportUnnecessaryTypeIgnoreComment=error
"""Checked, never run. Each `type: ignore` marks an error that both checkers must find: an unused one fails."""

from dataclasses import dataclass
from typing import Any, assert_type

import alkstore
from alkstore import AsyncQueue, AsyncStream, Claim, Job, Queue, Stream, StreamEvent, TaskHandle
from alkstore.testing import reset

app = alkstore.App("app.db")


@dataclass
class Order:
    id: int


@app.task
def bare(order: Order, *, urgent: bool = False) -> str:
    return ""


@app.task(queue="emails", max_attempts=5, time_limit_s=60)
def configured(order: Order) -> list[int]:
    return []


@app.task
async def bare_async(order: Order) -> int:
    return 0


@app.task(schedule="0 3 * * *", tz="Europe/Berlin")
async def configured_async(days: int = 1) -> Order:
    return Order(days)


@app.consumer("orders", name="totals")
def project(event: StreamEvent[Order]) -> int:
    return event.payload.id


def tasks(order: Order) -> None:
    assert_type(bare(order), str)
    assert_type(bare.enqueue(order, urgent=True), TaskHandle[str])
    assert_type(bare.using(tx=object(), delay=60).using(priority=1).enqueue(order).result(timeout=5), str)
    assert_type(configured.enqueue_many([{"order": order}]), list[TaskHandle[list[int]]])
    assert_type(configured.handle(1).result(), list[int])
    assert_type(bare_async.enqueue(order).result(), int)
    assert_type(configured_async.using(delay=1).enqueue().result(), Order)
    assert_type(alkstore.current_job().job, Job[Any] | None)

    bare(1)  # type: ignore[arg-type]
    bare.enqueue()  # type: ignore[call-arg]
    bare.enqueue(order, urgnt=True)  # type: ignore[call-arg]
    bare.using(delay=60).enqueue("order")  # type: ignore[arg-type]
    bare.using(delay="soon")  # type: ignore[arg-type]
    bare.using(dealy=60)  # type: ignore[call-arg]
    configured.enqueue(order).result().upper()  # type: ignore[attr-defined]
    configured_async.enqueue(days="1")  # type: ignore[arg-type]
    project(order)  # type: ignore[arg-type]
    app.task(max_attempts="5")  # type: ignore[call-overload]
    alkstore.App("app.db", pool_size="10")  # type: ignore[arg-type]
    alkstore.current_job().ack()  # type: ignore[call-arg]


async def awaited_tasks(order: Order) -> None:
    assert_type(await bare_async(order), int)
    assert_type(await configured_async.using(priority=1)(), Order)
    assert_type(await bare.aenqueue(order), TaskHandle[str])
    assert_type(await (await bare_async.using(delay=1).aenqueue(order)).aresult(), int)
    assert_type(await configured_async.aenqueue_many([{}]), list[TaskHandle[Order]])
    assert_type(await app.adrain(), int)
    await reset(app.astore)

    await bare_async.using(delay=1).aenqueue(1)  # type: ignore[arg-type]
    await bare(order)  # type: ignore[misc]


def queues_and_streams(order: Order) -> None:
    queue = assert_type(app.store.queue("orders", type=Order), Queue[Order])
    stream = assert_type(app.store.stream("orders", type=Order), Stream[Order])
    assert_type(app.store.queue("anything"), Queue[Any])
    assert_type(queue.claim(), Claim[Order] | None)
    assert_type(queue.jobs()[0].payload, Order)
    assert_type(stream.publish(order), int)
    assert_type(stream.publish(order, tx=object()), int | None)
    assert_type(stream.read_since(0)[0].payload, Order)
    for event in stream.subscribe("totals"):
        assert_type(event, StreamEvent[Order])

    queue.enqueue("order")  # type: ignore[arg-type]
    queue.enqueue_many([1])  # type: ignore[list-item]
    stream.publish("order")  # type: ignore[call-overload]


async def awaited_queues_and_streams() -> None:
    queue = assert_type(app.astore.queue("orders", type=Order), AsyncQueue[Order])
    stream = assert_type(app.astore.stream("orders", type=Order), AsyncStream[Order])
    async for claim in queue.claims():
        assert_type(claim.payload, Order)
    assert_type(await stream.read_since(0), list[StreamEvent[Order]])

    await queue.enqueue("order")  # type: ignore[arg-type]
