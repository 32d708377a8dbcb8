"""`sleep`, `receive` and `send`, and what a waiting job is to the rest of the store."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import pytest

from alkstore import Fail, Reason, StepFailed, Timeout
from tests.support.jobs import TICK, seconds
from tests.support.workflows import cause_of_death, outcome, stored_rows

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)


@dataclass
class Approval:
    by: str
    on: date


@pytest.fixture
def waiter(workflow, job, ran):
    @workflow
    async def waiter(name: str = ""):
        ran.append(name)
        return await job.receive("go")

    return waiter


def test_a_sleep_ends_at_the_deadline_that_it_first_had(workflow, job, drain, clock):
    @workflow
    async def sleeper():
        await job.sleep("none", 0)
        await job.sleep("past", clock.now() - seconds(5))
        await job.sleep("for", 60)
        await job.sleep("until", clock.now() + seconds(3600))  # a later instant on each replay

    handle = sleeper.enqueue()
    for name, wait in [("for", 60), ("until", 3600)]:
        assert drain() == 1
        assert (handle.job().waiting_for, handle.job().run_at) == (name, clock.now() + seconds(wait))
        handle.send(name)
        clock.advance(seconds(wait) - TICK)
        assert drain() == 0
        clock.advance(TICK)
    assert (drain(), outcome(handle), handle.job().waiting_for) == (1, None, None)


def test_a_waiting_job_is_pending_with_no_claim_and_can_be_found(app, waiter, work, queue):
    handle = waiter.enqueue("ada")
    waiter.using(delay=60).enqueue()
    work(app)
    job, stats = handle.job(), queue.stats()
    assert (job.state, job.waiting_for, job.attempts, job.worker_id, job.reason) == ("pending", "go", 0, None, None)
    assert (stats.waiting, stats.scheduled, stats.ready, stats.processing, handle.history()) == (1, 2, 0, 0, [])
    found = app.store.find_jobs(task="waiter", state="pending", args={"name": "ada"})
    assert ([each.waiting_for for each in found], found.run_now(), found.cancel()) == (["go"], 0, 1)


def test_signals_are_read_oldest_first_whether_sent_before_or_after(workflow, job, drain, twin):
    @workflow
    async def approve() -> list[Approval]:
        return [await job.receive("approval", type=Approval) for _ in range(3)]

    handle, approvals = approve.enqueue(), [Approval(name, date(2040, 1, 1)) for name in "abcd"]
    send = twin(approve.handle(handle.id)).send
    assert [send("approval", each) for each in approvals[:2]] == [True, True]
    assert drain() == 1
    assert (send("other", 1), drain()) == (True, 0)
    assert [send("approval", each) for each in approvals[2:]] == [True, True]
    assert (drain(), outcome(handle)) == (1, approvals[:3])
    assert (send("approval"), twin(approve.handle(999)).send("approval")) == (False, False)


def test_a_repeated_key_adds_nothing_even_once_it_is_read(workflow, job, drain, twin):
    @workflow
    async def collect():
        return [await job.receive("hook") for _ in range(2)]

    handle, other = collect.enqueue_many([{}, {}])
    for payload, key in [(1, "a"), (2, "a"), (3, "a"), (4, "b")]:
        assert twin(handle).send("hook", payload, key=key)
        assert other.send("hook", payload, key=key)
        if payload > 1:
            drain()
    assert outcome(handle) == outcome(other) == [1, 4]


def test_a_signal_is_sent_only_if_its_transaction_commits(waiter, drain, twin, connect):
    handle, connection = waiter.enqueue(), connect()
    drain()
    for end in ["rollback", "commit"]:
        assert twin(handle).send("go", end, key="k", tx=getattr(connection, "_target", connection))
        getattr(connection, end)()
        drain()
    assert outcome(handle) == "commit"


def test_whichever_of_the_signal_and_the_timeout_won_is_recorded(workflow, job, drain, clock):
    @workflow
    async def approve():
        first = "timed out"
        with suppress(Timeout):
            first = await job.receive("approval", timeout=60)
        await job.sleep("replay", 1)
        return [first, await job.receive("approval")]

    early, late = approve.enqueue_many([{}, {}])
    drain()
    clock.advance(59)
    early.send("approval", "early")
    clock.advance(2)  # no worker runs until both deadlines have passed
    late.send("approval", "late")
    drain()
    early.send("approval", "second")
    clock.advance(1)
    drain()
    assert (outcome(early), outcome(late)) == (["early", "second"], ["timed out", "late"])


def test_an_uncaught_timeout_kills_the_run_at_once_and_a_requeue_waits_again(workflow, job, drain, clock):
    @workflow
    async def approve():
        return await job.receive("approval", timeout=60)

    handle = approve.enqueue()
    drain()
    clock.advance(60)
    with pytest.raises(Timeout, match="no signal 'approval'"):
        drain()
    assert (handle.job().state, len(handle.history())) == ("dead", 1)

    assert handle.retry()
    drain()
    assert handle.job().waiting_for == "approval"
    handle.send("approval", "yes")
    drain()
    assert outcome(handle) == "yes"


def test_a_signal_of_the_wrong_type_can_be_caught_or_passed_over_by_a_requeue(workflow, job, drain):
    @workflow
    async def approve(catches: bool):
        with suppress(*[StepFailed] * catches):
            return await job.receive("approval", type=bool)
        return await job.receive("approval", type=bool)

    catching, dying = approve.enqueue(True), approve.enqueue(False)
    for payload in [{"not": "a bool"}, True]:
        assert catching.send("approval", payload)
        assert dying.send("approval", payload)
    drain(raise_errors=False)
    assert "the signal's payload has the wrong type" in cause_of_death(dying)
    assert dying.retry()
    drain()
    assert (outcome(catching), outcome(dying)) == (True, True)


@pytest.mark.parametrize("catches", [False, True])
def test_a_rejected_signal_is_a_recorded_failure_and_no_retry_reads_it_again(workflow, job, drain, catches):
    @workflow
    async def approve():
        name = await job.receive("name")
        with suppress(*[StepFailed] * catches):
            return [name, await job.receive("ok", type=bool)]
        raise Fail("no approval")

    handle = approve.enqueue()
    for name, payload in [("name", "Zoë"), ("ok", "yes"), ("ok", True)]:
        handle.send(name, payload)
    drain(raise_errors=False)
    rejected = handle.steps()[1]
    assert (rejected.result, "the signal's payload has the wrong type" in rejected.error) == ("yes", True)
    for first in ["ok", "name"]:
        assert handle.retry(from_step=first)
        drain()
        assert outcome(handle) == ["Zoë", True]


def test_a_woken_job_goes_ahead_of_those_enqueued_after_it(waiter, drain, clock, ran):
    handle = waiter.enqueue("woken")
    drain()
    clock.advance(1)
    waiter.enqueue("later")
    clock.advance(1)
    handle.send("go")
    drain()
    assert ran == ["woken", "woken", "later"]


def test_a_waiting_job_frees_its_concurrency_key_and_needs_it_again(waiter, drain, queue, ran):
    keyed = waiter.using(concurrency_key="k", fair_key="tenant")
    first, _ = keyed.enqueue("first"), keyed.enqueue("second")
    drain()
    keyed.enqueue("holder")
    holder = queue.claim()
    first.send("go", 1)
    assert (drain(), ran) == (0, ["first", "second"])
    holder.ack()
    assert (drain(), outcome(first)) == (1, 1)


def test_a_waiting_job_keeps_its_unique_order_and_debounce_keys(waiter, drain, ran):
    keyed = [waiter.using(**{option: "k"}) for option in ["unique_key", "order_key", "debounce_key"]]
    firsts = [each.enqueue("first") for each in keyed]
    assert drain() == 3
    seconds_ = [each.enqueue("second") for each in keyed]
    assert [a.id == b.id for a, b in zip(firsts, seconds_, strict=True)] == [True, False, False]
    assert drain() == 0
    for handle in firsts:
        handle.send("go")
    drain()
    assert sorted(ran) == ["first"] * 6 + ["second"] * 2


def test_a_pause_and_a_throttle_hold_woken_jobs_back(waiter, drain, queue, clock):
    handles = waiter.enqueue_many([{}, {}])
    drain()
    queue.pause()
    queue.throttle(1, 60)
    for handle in handles:
        handle.send("go")
    assert drain() == 0
    queue.resume()
    assert drain() == 1
    clock.advance(60)
    assert (drain(), queue.stats().done) == (1, 2)


def test_a_waiting_job_expires_and_a_requeue_resumes_its_wait(waiter, drain, clock):
    handle = waiter.using(expires=60).enqueue()
    drain()
    clock.advance(60)
    drain()
    assert (handle.job().reason, handle.job().waiting_for, handle.send("go")) == (Reason.EXPIRED, None, False)
    assert handle.retry()
    assert (drain(), handle.send("go", 1), drain(), outcome(handle)) == (1, True, 1, 1)


@pytest.mark.parametrize("how", ["no retention", "retention ends", "cancel", "purge"])
def test_steps_and_signals_are_deleted_with_their_job_and_never_before(
    app, workflow, task, job, work, database, queue, clock, how
):
    child = task(name="child")(lambda: 1)

    @workflow(done_retention_s=0 if how == "no retention" else 60)
    async def fulfil():
        await job.join("joined", await job.spawn("children", child, [{}]))
        await job.receive("go")

    handle = fulfil.enqueue()
    handle.send("never read")
    work(app)
    rows = stored_rows(database)
    clock.advance(365 * 86400)
    app.store.maintain()
    assert stored_rows(database) == rows > 0
    if how == "cancel":
        assert handle.cancel()
    elif how == "purge":
        assert queue.purge("pending") == 1
    else:
        handle.send("go")
        work(app)
    if how == "retention ends":
        assert len(handle.steps()) == 3
        clock.advance(60)
        app.store.maintain()
    assert (handle.job(), stored_rows(database)) == (None, 0)


def test_maintenance_deletes_the_signals_of_a_job_that_never_recorded_a_call(app, task, drain, database):
    assert task(name="plain", done_retention_s=0)(lambda: None).enqueue().send("unread")
    drain()
    app.store.maintain()
    assert stored_rows(database) == 0


def test_a_worker_that_lacks_the_task_counts_its_24_hours_from_the_waking(make_app, workflow, job, drain, twin, clock):
    @workflow
    async def weekly(sleeps: bool):
        await (job.sleep("week", 7 * 86400) if sleeps else job.receive("go"))

    old = make_app()
    old.task(name="other")(lambda: None)
    handles = [weekly.enqueue(True), weekly.enqueue(False)]
    drain()
    clock.advance(7 * 86400)
    handles[1].send("go")
    for wait, state in [(0, "pending"), (86400 - 31, "pending"), (31, "dead")]:
        clock.advance(wait)
        twin(old).drain()
        assert [(each.job().state, each.job().reason) for each in handles] == [(state, Reason.UNKNOWN_TASK)] * 2


def test_a_signal_leaves_alone_a_running_job_that_1_0_made_ready(app, waiter, drain, queue, database):
    handle = waiter.enqueue()
    drain()
    database.execute(f"UPDATE {database.table('jobs')} SET phase = 'ready'")
    claim = queue.claim()
    handle.send("go")
    assert (queue.claim(), handle.job().waiting_for, claim.ack()) == (None, None, True)
