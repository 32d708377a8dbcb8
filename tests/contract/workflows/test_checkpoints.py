"""`checkpoint`, in a store's transaction and on a raw connection. The ORMs are in `tests/integrations`."""

from decimal import Decimal

import pytest

from alkstore import current_job
from tests.support.blocking import unwrap
from tests.support.workflows import awaited, cause_of_death, names, outcome

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)


def test_an_effect_happens_once_whether_the_step_fails_before_or_after_its_commit(
    workflow, job, drain, clock, orders, ran
):
    async def pay() -> Decimal:
        ran.append("pay")
        async with job.transaction() as tx:
            await awaited(orders.add(tx, len(ran)))
            await job.checkpoint(Decimal(len(ran)), tx=tx)
            if len(ran) == 1:
                raise ConnectionError("before the commit")
        raise ConnectionError("after the commit")

    @workflow(max_attempts=2)
    async def fulfil() -> Decimal:
        return await job.step("pay", pay)

    handle = fulfil.enqueue()
    drain(raise_errors=False)
    assert (orders.committed(), handle.steps()) == ([], [])
    while clock.advance(1) or drain(raise_errors=False):
        pass
    assert (outcome(handle), orders.committed(), len(ran)) == (Decimal(2), [2], 2)


def test_a_step_returns_what_its_checkpoint_recorded(workflow, job, drain, connect, orders):
    connection = unwrap(connect())

    async def pay():
        await awaited(orders.add(connection, 1))
        await job.checkpoint("recorded", tx=connection)
        await awaited(connection.commit())
        return "returned"

    @workflow
    async def fulfil():
        return await job.step("pay", pay)

    handle = fulfil.enqueue()
    drain()
    assert (outcome(handle), orders.committed(), names(handle)) == ("recorded", [1], ["pay"])


@pytest.mark.parametrize("left", ["open", "rolled back"])
def test_a_step_that_returns_without_committing_its_checkpoint_is_refused(workflow, job, drain, connect, orders, left):
    connection = unwrap(connect())

    async def pay():
        await awaited(orders.add(connection, 1))
        await job.checkpoint(tx=connection)
        if left == "rolled back":
            await awaited(connection.rollback())

    @workflow
    async def fulfil():
        try:
            await job.step("pay", pay)
        finally:
            await awaited(connection.rollback())

    handle = fulfil.enqueue()
    drain(raise_errors=False)
    assert "commit that transaction inside the step" in cause_of_death(handle)
    assert (orders.committed(), handle.steps()) == ([], [])


@pytest.mark.parametrize("api", ["async"])
def test_a_sync_step_of_an_async_task_checkpoints_from_its_thread(app, workflow, job, drain, orders):
    def pay():
        with app.store.transaction() as tx:
            orders.add(tx, 1)
            current_job().checkpoint("paid", tx=tx)

    @workflow
    async def fulfil():
        return await job.step("pay", pay)

    handle = fulfil.enqueue()
    drain()
    assert (outcome(handle), orders.committed()) == ("paid", [1])


@pytest.mark.parametrize("returns", [int, int | None, None])
def test_a_checkpoint_needs_a_result_unless_the_step_may_return_none(workflow, job, drain, orders, returns):
    async def pay() -> returns:
        async with job.transaction() as tx:
            await awaited(orders.add(tx, 1))
            await job.checkpoint(tx=tx)

    @workflow
    async def fulfil():
        return await job.step("pay", pay)

    handle = fulfil.enqueue()
    drain(raise_errors=False)
    if returns is int:
        assert "does not allow None; write checkpoint(result, tx=tx)" in cause_of_death(handle)
        assert orders.committed() == []
    else:
        assert (outcome(handle), orders.committed()) == (None, [1])
