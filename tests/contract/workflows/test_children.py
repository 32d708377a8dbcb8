"""`spawn` and `join`, and every way in which a child can end."""

from datetime import date

import pytest

from alkstore import Fail, JobFailed, Reason, Timeout
from tests.support.workflows import cause_of_death, outcome

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)


def children_of(app, handle):
    return sorted((job for job in app.store.find_jobs() if job.parent_id == handle.id), key=lambda job: job.id)


@pytest.mark.parametrize("retention", [0, 60])
def test_a_join_wakes_once_with_typed_results_in_order(app, workflow, job, work, ran, retention):
    @workflow(done_retention_s=retention, queue="shipping")
    async def ship(day: int) -> date:
        return date(2040, 1, day)

    @workflow
    async def fulfil():
        ran.append("stretch")
        parcels = await job.spawn("ship", ship, ({"day": day} for day in range(1, 6)))
        ran.append(await job.join("shipped", reversed(parcels)))
        ran.append(await job.join("again", parcels[1:2] * 2))
        ran.append(await job.join("nothing", await job.spawn("none", ship, [])))

    app.store.queue("shipping").pause()
    handle = fulfil.enqueue()
    work(app)
    assert (handle.job().waiting_for, len(children_of(app, handle))) == ("shipped", 5)
    app.store.queue("shipping").resume()
    work(app)
    days = [date(2040, 1, day) for day in range(5, 0, -1)]
    assert (outcome(handle), ran) == (None, ["stretch", "stretch", days, [date(2040, 1, 2)] * 2, []])
    assert len(children_of(app, handle)) == (5 if retention else 0)


def test_parents_that_wait_leave_the_only_slot_to_their_children(app, workflow, job, twin):
    @workflow
    async def tree(depth: int) -> int:
        return 1 + sum(
            await job.join("sizes", await job.spawn("below", tree, [{"depth": depth - 1}] * 2 * (depth > 0)))
        )

    handle = tree.enqueue(2)
    twin(app).run_worker(concurrency=1, burst=True)
    assert outcome(handle) == 7


def test_children_take_the_options_of_using(app, workflow, task, job, drain, ran):
    child = task(name="child")(lambda n: ran.append(n))

    @workflow
    async def parent():
        ordered = child.using(order_key="k", priority=3, meta={"tenant": "a"})
        await job.join("all", await job.spawn("children", ordered, [{"n": n} for n in range(3)]))

    handle = parent.enqueue()
    drain()
    assert (outcome(handle), ran, handle.job().parent_id) == (None, [0, 1, 2], None)
    assert [(each.order_key, each.priority, each.meta) for each in children_of(app, handle)] == [
        ("k", 3, {"tenant": "a"})
    ] * 3


def test_a_spawn_with_one_bad_child_adds_none(app, workflow, task, job, drain):
    child = task(name="child")(lambda n: None)

    @workflow(max_attempts=1)
    async def parent():
        await job.spawn("children", child, [{"n": 1}, {"m": 2}])

    handle = parent.enqueue()
    drain(raise_errors=False)
    assert "missing the argument 'n'" in cause_of_death(handle)
    assert (handle.steps(), children_of(app, handle)) == ([], [])


def test_every_way_to_end_wakes_the_parent(app, workflow, job, drain, clock, ran):
    """Each child is in a queue that is served after its parent's."""
    ways = ["ack", "ack in tx", "death", "lapse", "expiry", "cancel", "cancel in tx", "bulk cancel", "purge"]

    async def end(way: str) -> str:
        if way == "death":
            raise Fail("broken")
        if way == "ack in tx":
            async with job.transaction() as tx:
                await job.ack("acked", tx=tx)
        return "returned"

    @workflow
    async def parent(way: str):
        options = {"delay": 10, "expires": 20 if way == "expiry" else None}
        handles = await job.spawn("child", child.using(**options), [{"way": way}])
        (result,) = await job.join("ended", handles, return_exceptions=True)
        return [result.job.id == handles[0].id, result.job.reason] if isinstance(result, JobFailed) else result

    child = workflow(end, queue="kids", max_attempts=1, done_retention_s=0, dead_letter_retention_s=0)
    kids = app.store.queue("kids")
    for way in ways:
        handle = parent.enqueue(way)
        assert drain() == 1
        (pending,) = kids.jobs(state="pending")
        clock.advance(20)
        if way == "lapse":
            assert kids.claim()
            clock.advance(30)
        elif way == "cancel":
            assert kids.cancel(pending.id)
        elif way == "cancel in tx":
            with app.store.transaction() as tx:
                assert kids.cancel(pending.id, tx=tx)
        elif way == "bulk cancel":
            assert app.store.find_jobs(queue="kids").cancel() == 1
        elif way == "purge":
            assert kids.purge("pending") == 1
        drain()
        ran.append(outcome(handle))
    reasons = [Reason.FAILED, Reason.LEASE_EXPIRED, Reason.EXPIRED, *[Reason.CANCELLED] * 4]
    assert ran == ["returned", "acked", *([True, reason] for reason in reasons)]


def test_a_childs_outcome_outlasts_its_row(app, workflow, job, drain, queue, clock):
    @workflow(done_retention_s=1)
    async def child(fails: bool):
        if fails:
            raise Fail("broken")
        return "fine"

    @workflow
    async def parent():
        handles = await job.spawn("children", child, [{"fails": False}, {"fails": True}])
        await job.sleep("long", 60)
        fine, failure = await job.join("ended", handles, return_exceptions=True)
        return [fine, failure.job.last_error]

    handle = parent.enqueue()
    drain()
    clock.advance(60)
    app.store.maintain()
    assert (queue.purge("dead"), children_of(app, handle)) == (1, [])
    drain()
    assert outcome(handle) == ["fine", "broken"]


def test_a_dead_child_kills_a_parent_that_can_be_requeued_after_it(app, workflow, job, drain, ran):
    @workflow
    async def child(n: int):
        ran.append(n)
        if ran == [0]:
            raise Fail("broken")
        return n

    @workflow
    async def parent():
        return await job.join("ended", await job.spawn("children", child, [{"n": 0}, {"n": 1}]))

    handle = parent.enqueue()
    with pytest.raises(JobFailed, match="broken"):
        drain()
    assert ("broken" in cause_of_death(handle), ran) == (True, [0, 1])
    assert app.store.find_jobs(state="dead").requeue() == 2
    drain()
    assert (outcome(handle), ran) == ([0, 1], [0, 1, 0])


def test_a_join_that_timed_out_stays_so_and_its_children_go_on(workflow, task, job, drain, clock):
    child = task(name="child")(lambda: "late")

    @workflow
    async def parent():
        handles = await job.spawn("child", child.using(delay=120), [{}])
        with pytest.raises(Timeout, match="'soon'"):
            await job.join("soon", handles, timeout=60)
        return await job.join("eventually", handles)

    handle = parent.enqueue()
    for name in ["soon", "eventually", None]:
        drain()
        assert handle.job().waiting_for == name
        clock.advance(60)
    assert outcome(handle) == ["late"]


def test_a_cancel_takes_the_live_descendants_and_no_other_job(app, workflow, job, drain, twin, queue):
    @workflow
    async def tree(depth: int):
        if depth == 1:
            await job.receive("never")
        elif depth:
            await job.join("all", await job.spawn("below", tree, [{"depth": 0}, {"depth": depth - 1}]))

    cancelled, other = tree.enqueue(3), tree.enqueue(2)
    drain()
    assert (queue.stats().waiting, queue.stats().done) == (5, 3)
    assert twin(cancelled).cancel()
    assert (queue.stats().waiting, queue.stats().done, drain()) == (2, 3, 0)
    assert {each.parent_id for each in queue.jobs(state="pending")} == {None, other.id}


def test_retry_from_a_spawn_replaces_its_live_children(app, workflow, task, job, drain):
    child = task(name="child")(lambda: None)

    @workflow
    async def parent():
        return [(await job.spawn(name, child.using(delay=60), [{}]))[0].id for name in ["kept", "forgotten"]]

    handle = parent.enqueue()
    drain()
    kept, forgotten = outcome(handle)
    assert handle.retry(from_step="forgotten")
    drain()
    assert [each.id for each in children_of(app, handle)] == outcome(handle) == [kept, forgotten + 1]
