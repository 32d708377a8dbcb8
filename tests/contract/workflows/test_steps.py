"""`step`, its failures, `step_key`, `steps()`, `retry()`, and code that changes under a live run."""

import asyncio
import threading
import time
from dataclasses import dataclass
from decimal import Decimal

import pytest

from alkstore import Fail, InvalidArgument, Reason, Snooze, StepFailed, current_job
from tests.support.jobs import seconds
from tests.support.waiting import wait_until
from tests.support.workflows import cause_of_death, names, outcome, throw

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)


@dataclass
class Charge:
    amount: Decimal
    items: tuple[int, ...]


def test_a_step_runs_once_and_returns_the_same_decoded_value_each_time(app, workflow, job, work, clock, ran):
    seen = []

    async def charge(order, *, name) -> Charge:
        ran.append(Charge(Decimal(name), (order,)))
        return ran[-1]

    @workflow
    async def fulfil() -> Charge:
        seen.append([await job.step("charge", charge, 7, name="1.50"), await job.step("plain", lambda: {"a": [1]})])
        await job.sleep("cool off", 60)
        return seen[-1][0]

    handle = fulfil.enqueue()
    work(app)
    clock.advance(60)
    work(app)
    assert (ran, outcome(handle)) == ([Charge(Decimal("1.50"), (7,))], ran[0])
    assert seen == [[ran[0], {"a": [1]}]] * 2
    assert seen[0][0] is not ran[0]


def test_a_name_that_repeats_is_a_new_call_each_time(workflow, job, drain, clock, ran):
    @workflow
    async def monthly():
        totals = []
        for day in range(3):
            totals.append(await job.step("bill", lambda day=day: ran.append(day) or day * 10))
            await job.sleep("rest", seconds(10 * 86400))
        return totals

    handle = monthly.enqueue()
    for _ in range(4):
        assert drain() == 1
        clock.advance(10 * 86400)
    assert (outcome(handle), ran, names(handle)) == ([0, 10, 20], [0, 1, 2], ["bill", "rest"] * 3)


def test_steps_lists_each_kind_of_call_in_order(workflow, task, job, drain, twin, clock):
    child = task(name="child")(lambda: "shipped")

    @workflow
    async def fulfil():
        await job.step("slow", lambda: clock.advance(2) or 5)
        with pytest.raises(StepFailed):
            await job.step("declined", throw, Fail("no funds"))
        await job.join("shipped", await job.spawn("ship", child, [{}]))
        await job.receive("approval")
        await job.sleep("cool off", 60)

    began, handle = clock.now(), fulfil.enqueue()
    assert twin(handle).steps() == []
    handle.send("approval", True)
    drain()
    steps = twin(handle).steps()
    assert [(step.name, step.kind, step.result, step.error) for step in steps] == [
        ("slow", "step", 5, None),
        ("declined", "step", None, "no funds"),
        ("ship", "spawn", [handle.id + 1], None),
        ("shipped", "join", ["shipped"], None),
        ("approval", "receive", True, None),
        ("cool off", "sleep", None, None),
    ]
    now = began + seconds(2)
    assert [(step.started_at, step.ended_at) for step in steps] == [(began, now), *[(now, now)] * 4, (now, None)]


def test_an_exception_in_a_step_retries_the_job_unseen_and_then_is_step_failed(workflow, job, drain, clock, ran):
    caught = []

    @workflow(max_attempts=3)
    async def fulfil():
        await job.step("reserve", ran.append, "reserve")
        try:
            await job.step("charge", lambda: ran.append("charge") or throw(KeyError("no card")))
        except Exception as error:
            caught.append(error)
            await job.step("release", ran.append, "release")
        await job.sleep("rest", 1)

    handle = fulfil.enqueue()
    for attempt in [1, 2]:
        drain(raise_errors=False)
        assert (handle.job().attempts, handle.job().error_type, caught) == (attempt, "builtins.KeyError", [])
        clock.advance(1)
    drain()
    clock.advance(1)
    drain()
    assert (outcome(handle), ran) == (None, ["reserve", "charge", "charge", "charge", "release"])
    assert [(type(each), each.name, each.error_type) for each in caught] == [
        (StepFailed, "charge", "builtins.KeyError")
    ] * 2
    assert "no card" in caught[1].error
    assert [attempt.error_type for attempt in handle.history()] == ["builtins.KeyError"] * 2


def test_each_step_gets_all_the_attempts_and_a_wait_uses_none(workflow, job, drain, clock, ran):
    def fails_once(name):
        ran.append(name)
        if ran.count(name) == 1:
            raise ConnectionError

    @workflow(max_attempts=2)
    async def flaky():
        for name in "abc":
            await job.step(name, fails_once, name)
        for _ in range(3):
            await job.sleep("rest", 1)
        await job.step("d", fails_once, "d")

    handle = flaky.enqueue()
    while drain(raise_errors=False):
        clock.advance(1)
    assert (outcome(handle), "".join(ran)) == (None, "aabbccdd")


def test_a_step_goes_by_retry_on_and_snooze(workflow, job, drain, clock):
    @workflow(retry_on=ConnectionError, max_attempts=5)
    async def strict():
        await job.step("parse", throw, ValueError("bad"))

    @workflow(max_attempts=1)
    async def patient():
        await job.step("poll", throw, Snooze(30))

    dead, snoozed = strict.enqueue(), patient.enqueue()
    drain(raise_errors=False)
    assert "step 'parse' failed" in cause_of_death(dead)
    assert (snoozed.job().run_at, snoozed.job().attempts, snoozed.steps()) == (clock.now() + seconds(30), 0, [])


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_requeue_runs_the_fatal_step_again_and_no_earlier_one(app, workflow, job, drain, twin, ran, wrapped):
    @workflow
    async def fulfil():
        with pytest.raises(StepFailed):
            await job.step("optional", lambda: ran.append("optional") or throw(Fail()))
        try:
            return await job.step("ship", lambda: ran.append("ship") or len(ran) == 4 or throw(Fail("closed")))
        except StepFailed as error:
            if wrapped:
                raise Fail("could not ship") from error
            raise

    handle = fulfil.enqueue()
    for requeue in [twin(handle).retry, app.store.find_jobs(state="dead").requeue]:
        drain(raise_errors=False)
        assert "closed" in cause_of_death(handle)
        assert requeue()
    drain()
    assert (outcome(handle), ran) == (True, ["optional", "ship", "ship", "ship"])
    assert twin(handle).retry() is False


def test_retry_from_a_step_forgets_it_and_those_after_it(workflow, job, drain, twin, ran):
    @workflow
    async def fulfil():
        await job.step("a", ran.append, "a")
        await job.step("b", ran.append, "b")
        ran.append(await job.receive("approval"))

    handle = fulfil.enqueue()
    drain()
    assert twin(handle).retry(from_step="b") is False  # it is live
    handle.send("approval", "yes")
    drain()
    with pytest.raises(InvalidArgument, match=r"no step named 'c'; steps\(\) lists"):
        twin(handle).retry(from_step="c")
    assert twin(handle).retry(from_step="b") is True
    assert names(handle) == ["a"]
    drain()
    assert (outcome(handle), ran) == (None, ["a", "b", "yes", "b", "yes"])


def test_step_key_is_the_same_on_each_try_and_differs_between_calls_and_runs(workflow, job, drain, clock, ran):
    def pay():
        ran.append(current_job().step_key)
        if ran.count(ran[-1]) == 1:
            raise ConnectionError

    @workflow
    async def fulfil():
        for name in ["pay", "pay", "tip"]:
            await job.step(name, pay)

    fulfil.enqueue_many([{}, {}])
    while drain(raise_errors=False):
        clock.advance(1)
    assert [ran.count(key) for key in set(ran)] == [2] * 6


def test_new_code_may_add_drop_and_reorder_steps(make_app, workflow, job, drain, twin, ran):
    async def run(before, after):
        results = [await job.step(name, lambda name=name: ran.append(name) or name) for name in before]
        await job.receive("go")
        return results + [await job.step(name, lambda name=name: ran.append(name) or name) for name in after]

    @workflow(name="fulfil")
    async def old():
        return await run("abc", "")

    @workflow(name="fulfil", on=(deployed := make_app()))
    async def new():
        return await run("cx", "ya")

    handle = old.enqueue()
    drain()
    handle.send("go")
    twin(deployed).drain()
    assert ("".join(outcome(handle)), "".join(ran)) == ("cxya", "abcxy")


def test_new_code_that_cannot_use_a_record_kills_the_job_and_says_so(workflow, job, drain, clock):
    deployed = []

    def as_charge() -> Charge: ...

    @workflow
    async def changing(what: str):
        try:
            if not deployed:
                await job.step("pause", lambda: 1)
                await job.sleep("rest", 1)
            await (job.sleep("pause", 1) if what == "kind" else job.step("pause", as_charge))
        except Exception:
            return "caught"

    kind, result = changing.enqueue("kind"), changing.enqueue("result")
    drain()
    deployed.append(clock.advance(1))
    drain(raise_errors=False)
    assert "'pause' was recorded as a step, but is now a sleep; give the sleep a new name" in cause_of_death(kind)
    assert "give the step a new name" in cause_of_death(result)


def test_the_time_limit_bounds_one_stretch_and_keeps_what_was_recorded(workflow, job, drain, clock, ran, monkeypatch):
    real, skipped = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(skipped))

    @workflow(time_limit_s=20, visibility_timeout_s=3600)
    async def long():
        await job.step("a", ran.append, "a")
        skipped.append(0 if skipped else 21)
        await job.step("b", ran.append, "b")
        await job.sleep("rest", 86400)

    handle = long.enqueue()
    drain(raise_errors=False)
    assert (handle.job().reason, ran) == (Reason.TIMED_OUT, ["a"])
    for wait in [1, 86400]:
        clock.advance(wait)
        skipped.append(21)
        drain()
    assert (outcome(handle), ran) == (None, ["a", "b"])


def test_a_step_that_gives_up_for_a_shutdown_is_not_recorded_and_uses_no_attempt(
    app, api, workflow, job, drain, twin, ran
):
    stop = threading.Event()

    async def first():
        stop.set()
        if api == "async":
            await asyncio.Event().wait()  # the worker cancels it
        wait_until(lambda: current_job().cancelled)

    @workflow
    async def fulfil():
        await job.step("a", ran.append, "a")
        await job.step("stop", dict if stop.is_set() else first)
        await job.step("b", ran.append, "b")

    handle = fulfil.enqueue()
    twin(app).run_worker(stop=stop, grace=0)
    wait_until(lambda: handle.job().state == "pending")
    assert (handle.job().attempts, ran, names(handle)) == (0, ["a"], ["a"])
    drain()
    assert (outcome(handle), ran) == (None, ["a", "b"])


def test_a_step_that_gives_up_at_the_time_limit_is_not_recorded(workflow, job, drain):
    @workflow(time_limit_s=0.2)
    async def export():
        await job.step("rows", wait_until, lambda: current_job().cancelled)

    handle = export.enqueue()
    drain(raise_errors=False)
    assert (handle.job().reason, handle.steps()) == (Reason.TIMED_OUT, [])


@pytest.mark.parametrize(
    ("ending", "attempts", "again"), [("raise", 3, ["ship"]), ("Fail from", 3, ["ship"]), ("Fail", 1, [])]
)
def test_a_run_that_dies_of_a_step_shows_its_attempts_and_a_requeue_runs_only_that_step(
    workflow, job, drain, clock, ran, ending, attempts, again
):
    @workflow(max_attempts=3)
    async def fulfil():
        try:
            await job.step("ship", lambda: ran.append("ship") or throw(ConnectionError()))
        except StepFailed as failure:
            await job.step("refund", ran.append, "refund")
            if ending == "raise":
                raise
            raise Fail("refunded") from (failure if ending == "Fail from" else None)

    handle = fulfil.enqueue()
    while clock.advance(1) or drain(raise_errors=False):
        pass
    assert (handle.job().state, handle.job().attempts, ran) == ("dead", attempts, ["ship"] * 3 + ["refund"])
    assert [attempt.number for attempt in handle.history()] == [1, 2, attempts]
    ran.clear()
    assert handle.retry()
    drain(raise_errors=False)
    assert ran == again
