"""Swallowed suspensions, misuse and the limits."""

import asyncio
import gc
from contextlib import suppress

import pytest

from alkstore import Fail, InvalidArgument, Misuse, current_job
from alkstore_adapters.common.repositories.workflows import SqlWorkflows
from tests.support.workflows import cause_of_death, names, outcome, throw

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)
async_only = pytest.mark.parametrize("api", ["async"])


def test_a_swallowed_suspension_still_suspends(app, workflow, job, work, ran):
    @workflow
    async def careless(then: str):
        with suppress(Exception):
            try:
                return await job.receive("go")
            except BaseException as suspension:
                ran.append(isinstance(suspension, Exception))
                if then == "group":
                    raise BaseExceptionGroup("", [suspension, KeyError()]) from None
        if then == "raise":
            raise Fail
        if then == "step":
            await job.step("next", ran.append, "went on")
        return "swallowed"

    handles = [careless.enqueue(then) for then in ["return", "raise", "step", "group"]]
    work(app)
    assert [(each.job().waiting_for, each.job().last_error) for each in handles] == [("go", None)] * 4
    for handle in handles:
        handle.send("go", "received")
    work(app)
    assert (list(map(outcome, handles)), ran) == (["received"] * 4, [False] * 4)


@async_only
def test_a_wait_in_a_task_group_suspends_and_a_failed_step_in_one_can_be_requeued(workflow, job, drain, ran):
    @workflow
    async def grouped():
        async with asyncio.TaskGroup() as group:
            group.create_task(job.receive("go"))
        async with asyncio.TaskGroup() as group:
            group.create_task(job.step("ship", lambda: ran.append("ship") or len(ran) == 2 or throw(Fail("closed"))))

    handle = grouped.enqueue()
    drain()
    assert handle.send("go")
    drain(raise_errors=False)
    assert "closed" in cause_of_death(handle)
    assert handle.retry()
    drain()
    assert (outcome(handle), ran) == (None, ["ship", "ship"])


@async_only
def test_overlapping_waits_are_refused_however_the_error_is_handled(app, workflow, job):
    @workflow
    async def overlapping(first: str, second: str, swallows: bool):
        calls = {
            "sleep": lambda: job.sleep("s", 1),
            "receive": lambda: job.receive("r"),
            "step": lambda: job.step("x", dict),
        }
        await asyncio.gather(calls[first](), calls[second](), return_exceptions=swallows)

    pairs = [("sleep", "receive"), ("receive", "step"), ("step", "sleep")]
    handles = [overlapping.enqueue(*pair, swallows) for pair in pairs for swallows in [False, True]]
    app.drain(raise_errors=False)  # its loop stops between jobs, so a write left under way would block the next
    for handle in handles:
        assert "use spawn and join for parallel work" in cause_of_death(handle)
        assert set(names(handle)) <= {"x"}


@async_only
def test_steps_may_overlap_and_one_that_fails_lets_the_others_be_recorded(workflow, job, drain, clock, ran):
    started, failed = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        await failed.wait()
        await asyncio.sleep(0.05)  # a job that did not wait for this step would be released by now
        ran.append("slow")
        return 1

    async def flaky():
        await started.wait()
        if not failed.is_set():
            failed.set()
            raise ConnectionError
        return 2

    @workflow
    async def parallel():
        return await asyncio.gather(job.step("slow", slow), job.step("flaky", flaky))

    handle = parallel.enqueue()
    drain(raise_errors=False)
    assert names(handle) == ["slow"]
    clock.advance(1)
    drain()
    assert (outcome(handle), ran) == ([1, 2], ["slow"])


def test_misuse_kills_the_job_at_once_and_says_what_to_write(app, workflow, task, job, drain):
    child = task(name="child")(lambda: None)
    stranger = child.using(delay=60).enqueue()

    def inside_a_step(call, *args):
        async def function():
            await getattr(job, call)("inner", *args)

        return job.step("outer", function)

    async def join_a_nested_list():
        await job.join("x", [await job.spawn("children", child, [{}])])

    async def read_step_key():
        return current_job().step_key

    mistakes = [
        (lambda: inside_a_step("step", dict), "step 'inner' is inside step 'outer'.* call it from the task itself"),
        (lambda: inside_a_step("sleep", 1), "sleep 'inner' is inside step 'outer'"),
        (lambda: inside_a_step("spawn", child, []), "spawn 'inner' is inside step 'outer'"),
        (lambda: job.step("x", 42), r"step\(name, function, argument\); do not call it"),
        (lambda: job.step("x", lambda: object()), "annotate its function's return type"),
        (lambda: job.checkpoint(tx=None), r"call it from the function that you give to step\(\)"),
        (read_step_key, "only inside a step"),
        (lambda: job.spawn("x", print, [{}]), r"spawn\(name, task, \[\{...\}, ...\]\)"),
        (lambda: job.spawn("x", child.using(unique_key="k"), [{}]), "cannot have a unique_key or a debounce_key"),
        (lambda: job.spawn("x", child.using(debounce_key="k"), [{}]), "cannot have a unique_key or a debounce_key"),
        (lambda: job.spawn("x", child.using(order_key="own"), [{}]), "use another key"),
        (lambda: job.spawn("x", child.using(tx=object()), [{}]), r"takes no using\(tx=...\)"),
        (lambda: job.join("x", [stranger]), "join takes the handles that spawn returned"),
        (join_a_nested_list, "in one flat list"),
        (lambda: job.join("x", stranger), r"not TaskHandle; for one child, write \[handle\]"),
        (lambda: job.spawn("x", child, {"n": 1}), "kwargs_list must be a list .* not dict"),
    ]

    @workflow(order_key="own", skip_if_dead=True)
    async def mistaken(number: int):
        await mistakes[number][0]()

    for number, (_, advice) in enumerate(mistakes):
        handle = mistaken.enqueue(number)
        with pytest.raises(Exception, match=advice):
            drain()
        assert (handle.job().state, handle.job().attempts) == ("dead", 1)
    assert handle.job().error_type == "alkstore.Misuse"


@pytest.mark.parametrize("api", ["sync"])
def test_a_call_of_the_wrong_api_or_outside_a_task_says_what_to_write(app, drain):
    async def fetch(): ...

    @app.task
    async def blocks():
        current_job().sleep("x", 1)

    @app.task
    def never_awaits():
        current_job().step("x", fetch)

    @app.consumer("orders", name="totals")
    def consume(event):
        current_job().step("x", dict)

    for start, advice in [
        (blocks.enqueue, r"write await job.asleep\(...\)"),
        (never_awaits.enqueue, r"write await job.astep\(...\)"),
        (lambda: app.store.stream("orders").publish("x"), "from a consumer or an outbox, enqueue one"),
    ]:
        start()
        with pytest.raises(InvalidArgument, match=advice):
            drain()


def test_bad_names_and_times_are_refused_before_anything_is_recorded(workflow, job, drain, twin):
    @workflow
    async def mistaken():
        for call, named in [
            (lambda: job.step("", dict), "the name of a step"),
            (lambda: job.sleep(60, 60), "the name of a sleep"),
            (lambda: job.sleep("x", "soon"), "the time of sleep 'x'"),
            (lambda: job.receive("x", timeout=float("nan")), "timeout"),
        ]:
            with pytest.raises(InvalidArgument, match=named):
                await call()

    handle = mistaken.enqueue()
    with pytest.raises(InvalidArgument, match="signal name"):
        twin(handle).send("")
    drain()
    assert (outcome(handle), handle.steps()) == (None, [])


def test_a_run_loads_its_calls_in_one_query_and_is_refused_past_10_000(
    workflow, job, drain, database, ran, monkeypatch
):
    @workflow
    async def endless():
        await job.receive("go")
        while True:
            await job.step("again", ran.append, "ran")

    handle = endless.enqueue()
    drain()
    # Recording these one commit at a time would only make the test slow. The last is a step that new code has dropped.
    database.execute(
        "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9997)"
        f" INSERT INTO {database.table('steps')} (job_id, number, occurrence, started_at, ended_at, name, kind, result)"
        f" SELECT {handle.id}, n + 2, n, 0, 0, CASE WHEN n < 9997 THEN 'again' ELSE 'dropped' END, 'step',"
        " CASE WHEN n = 9997 THEN 'never decoded' END FROM numbers"
    )
    reads = []
    for name in ["steps", "step"]:
        read = getattr(SqlWorkflows, name)
        monkeypatch.setattr(SqlWorkflows, name, lambda *args, read=read: reads.append(read.__name__) or read(*args))
    handle.send("go")
    drain(raise_errors=False)
    assert "at most 10,000 calls; for an endless loop, ack the job and enqueue the next" in cause_of_death(handle)
    assert (ran, reads) == (["ran"], ["steps", "step"])  # the second is the receive's


def test_an_endless_loop_acks_and_enqueues_in_one_transaction(workflow, job, drain, api, queue, ran):
    @workflow(done_retention_s=0)
    async def lap(number: int):
        await job.step("work", ran.append, number)
        async with job.transaction() as tx:
            await job.ack(tx=tx)
            next_lap = lap.using(tx=tx, delay=number)
            next_lap.enqueue(number + 1) if api == "sync" else await next_lap.aenqueue(number + 1)

    first = lap.enqueue(0)
    drain()
    assert (ran, first.steps(), queue.stats().scheduled) == ([0, 1], [], 1)


def test_a_spawn_is_refused_past_100_000_children_even_if_its_list_never_ends(workflow, task, job, drain, queue):
    child = task(name="child")(lambda: None)

    @workflow
    async def parent():
        await job.spawn("children", child, iter(dict, None))

    handle = parent.enqueue()
    drain(raise_errors=False)
    assert "at most 100,000 children; give each child a batch" in cause_of_death(handle)
    assert len(queue.jobs()) == 1


def test_an_ack_inside_a_step_is_refused(workflow, job, drain, ran):
    async def book():
        async with job.transaction() as tx:
            await job.ack(tx=tx)

    @workflow
    async def trip():
        await job.step("book", book)
        await job.step("mail", ran.append, "mail")

    handle = trip.enqueue()
    drain(raise_errors=False)
    assert "ack() during step 'book'" in cause_of_death(handle)
    assert "write checkpoint(result, tx=tx)" in cause_of_death(handle)
    assert (ran, handle.steps()) == ([], [])


@pytest.mark.parametrize(("when", "state"), [("after the commit", "done"), ("before the commit", "dead")])
def test_a_call_after_an_ack_is_not_made_and_is_reported(workflow, job, drain, ran, caplog, when, state):
    @workflow
    async def trip():
        async with job.transaction() as tx:
            await job.ack(tx=tx)
            if when == "before the commit":
                await job.step("mail", ran.append, "mail")
        with suppress(Exception):
            await job.step("mail", ran.append, "mail")

    handle = trip.enqueue()
    with pytest.raises(Misuse, match=r"step 'mail' comes after ack\(\)"):
        drain()
    assert (handle.job().state, ran) == (state, [])
    [logged] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert "comes after ack()" in logged


@async_only
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("then", ["step", "ack", "return"])
def test_a_forgotten_await_kills_the_run_before_it_goes_on(workflow, task, job, drain, ran, then):
    child = task(name="child")(lambda: None)
    calls = {
        "astep": lambda: job.step("x", dict),
        "asleep": lambda: job.sleep("x", 1),
        "areceive": lambda: job.receive(name="x"),
        "aspawn": lambda: job.spawn("x", child, []),
        "ajoin": lambda: job.join("x", []),
    }

    @workflow
    async def careless(call: str, keeps: bool):
        kept = [calls[call]()]
        if not keeps:
            kept.clear()
        if then == "step":
            await job.step("pay", ran.append, "paid")
        elif then == "ack":
            async with job.transaction() as tx:
                await job.ack(tx=tx)

    for call, keeps in [*((call, False) for call in calls), ("areceive", True)]:
        handle = careless.enqueue(call, keeps)
        drain(raise_errors=False)
        assert f"{call}('x') was not awaited" in cause_of_death(handle)
    assert ran == []
    gc.collect()  # so that Python warns while this test's filter holds


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("api", ["sync"])
def test_an_async_call_in_a_sync_task_kills_the_run(app, drain, ran):
    @app.task
    def careless():
        current_job().asleep("x", 1)
        current_job().step("pay", ran.append, "paid")

    handle = careless.enqueue()
    drain(raise_errors=False)
    assert ("asleep('x') was not awaited" in cause_of_death(handle), ran) == (True, [])


@async_only
def test_steps_may_be_awaited_late_in_any_order_or_cancelled_before_they_begin(workflow, job, drain, ran):
    @workflow
    async def unhurried():
        first, second = job.step("a", ran.append, "a"), job.step("b", ran.append, "b")
        asyncio.create_task(job.step("cancelled", ran.append, "cancelled")).cancel()
        await second
        background = asyncio.create_task(first)
        await job.step("c", dict)
        await background
        await job.step("d", ran.append, "d")

    handle = unhurried.enqueue()
    drain()
    assert (outcome(handle), ran) == (None, ["b", "a", "d"])
