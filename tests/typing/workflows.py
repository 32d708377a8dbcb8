# pyright: reportUnnecessaryTypeIgnoreComment=error
"""Checked, never run. Each `type: ignore` marks an error that both checkers must find: an unused one fails."""

from datetime import timedelta
from decimal import Decimal
from typing import Any, assert_type

import alkstore
from alkstore import JobFailed, Step, TaskHandle

app = alkstore.App("app.db")


def charge(order: int, *, name: str = "") -> Decimal:
    return Decimal(order)


async def fetch(url: str) -> bytes:
    return b""


@app.task
def ship(item: int) -> str:
    return ""


@app.task
async def weigh(item: int) -> float:
    return 0


def workflow() -> None:
    job = alkstore.current_job()
    assert_type(job.step("charge", charge, 1, name="ada"), Decimal)
    assert_type(job.step_key, str)
    assert_type(job.receive("approval", type=bool, timeout=timedelta(days=1)), bool)
    assert_type(job.receive("items", type=list[int]), list[int])
    assert_type(job.receive("anything"), Any)
    parcels = assert_type(job.spawn("ship", ship.using(priority=1), [{"item": 1}]), list[TaskHandle[str]])
    assert_type(job.join("shipped", parcels), list[str])
    assert_type(job.join("shipped", parcels, return_exceptions=True), list[str | JobFailed])
    assert_type(job.join("weighed", job.spawn("weigh", weigh, [])), list[float])
    assert_type(parcels[0].send("go", key="k"), bool)
    assert_type(parcels[0].steps(), list[Step])

    job.step("charge", charge, "1")  # type: ignore[arg-type]
    job.step("charge", charge)  # type: ignore[call-arg]
    job.step("charge", charge, 1, nmae="ada")  # type: ignore[call-arg]
    job.step("charge", charge(1))  # type: ignore[arg-type]
    job.sleep("rest", "1h")  # type: ignore[arg-type]
    job.spawn("charge", charge, [])  # type: ignore[arg-type]
    job.checkpoint(1)  # type: ignore[call-arg]
    job.join("shipped", parcels, return_exceptions=True)[0].upper()  # type: ignore[union-attr]


async def async_workflow() -> None:
    job = alkstore.current_job()
    assert_type(await job.astep("fetch", fetch, "url"), bytes)
    assert_type(await job.astep("charge", charge, 1), Decimal)
    assert_type(await job.areceive("approval", type=bool), bool)
    parcels = assert_type(await job.aspawn("weigh", weigh, [{"item": 1}]), list[TaskHandle[float]])
    assert_type(await job.ajoin("weighed", parcels), list[float])
    assert_type(await job.ajoin("weighed", parcels, return_exceptions=True), list[float | JobFailed])
    assert_type(await parcels[0].asteps(), list[Step])

    await job.astep("fetch", fetch, 1)  # type: ignore[call-overload]
    await job.astep("charge", charge)  # type: ignore[call-overload]
