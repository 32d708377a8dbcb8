"""Each race is forced: by a hook at the very point, or by a transaction that is held open.

SQLite has one writer at a time, so the races between open transactions exist only on Postgres.
"""

from contextlib import suppress

import pytest

from alkstore import ClaimLost, current_job
from tests.support.waiting import in_background, wait_until
from tests.support.workflows import names, outcome, stored_rows

pytestmark = pytest.mark.contract(version="1.1.0", adr=34)
on_postgres = pytest.mark.parametrize("engine", ["postgres"])


@pytest.fixture
def kids(app):
    """No task of the app is in this queue, so the test alone ends its jobs."""
    return app.store.queue("kids")


@pytest.fixture
def child(make_app):
    return make_app().task(name="child", queue="kids")(lambda: None)


def wait_until_blocked_by(connection, database):
    (pid,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    wait_until(lambda: database.execute("SELECT 1 FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))", [pid]))


@pytest.mark.parametrize("wait", ["receive", "join"])
def test_what_lands_between_the_check_and_the_suspension_is_not_lost(
    app, workflow, job, work, child, kids, queue, wait
):
    @workflow
    async def racing():
        handles = await job.spawn("child", child, [{}])
        try:
            return await (job.receive("go") if wait == "receive" else job.join("ended", handles))
        except BaseException:  # the check has found nothing, and the job is still running
            assert handle.send("go", ["landed"]) if wait == "receive" else kids.claim().ack("landed")
            assert queue.claim() is None  # another worker looks, and finds no waiting job to wake
            raise

    handle = racing.enqueue()
    work(app)
    assert outcome(handle) == ["landed"]


@on_postgres
def test_a_senders_open_transaction_holds_no_one_up_and_is_not_lost(workflow, job, drain, database):
    @workflow
    async def racing():
        await job.step("first", lambda: None)
        return [await job.receive("other"), await job.receive("go")]

    handle, sender = racing.enqueue(), database.connect()
    assert handle.send("go", "held", tx=sender)
    assert (drain(), handle.send("other", "free"), drain(), handle.job().waiting_for) == (1, True, 1, "go")
    sender.commit()
    assert (drain(), outcome(handle)) == (1, ["free", "held"])


@on_postgres
def test_two_open_transactions_with_one_key_send_one_signal(workflow, job, drain, database):
    @workflow
    async def racing():
        await job.receive("hook")
        await job.receive("hook")

    handle, senders = racing.enqueue(), [database.connect(), database.connect()]
    assert [handle.send("hook", key="k", tx=sender) for sender in senders] == [True, True]
    for sender in reversed(senders):
        sender.commit()
        drain()
    assert [step.ended_at is None for step in handle.steps()] == [False, True]


@on_postgres
def test_a_signal_that_commits_after_its_job_is_gone_is_swept(app, workflow, job, drain, database):
    @workflow
    async def racing():
        await job.receive("go")

    handle, sender = racing.enqueue(), database.connect()
    drain()
    assert handle.send("go", tx=sender)
    assert handle.cancel()
    sender.commit()
    app.store.maintain()
    assert (drain(), stored_rows(database)) == (0, 0)


@on_postgres
def test_a_wake_waits_for_a_transaction_that_has_the_job_locked(workflow, job, drain, database):
    @workflow
    async def racing():
        return await job.receive("go")

    handle, canceller = racing.enqueue(), database.connect()
    drain()
    assert handle.send("go", 1)
    canceller.execute(f"SELECT 1 FROM {database.table('jobs')} FOR UPDATE")
    assert drain() == 0
    canceller.rollback()
    assert (drain(), outcome(handle)) == (1, 1)


@on_postgres
def test_two_last_children_that_each_see_the_other_running_wake_the_parent(workflow, job, drain, database, child, kids):
    @workflow
    async def parent():
        return await job.join("ended", await job.spawn("children", child, [{}, {}]))

    handle, connections = parent.enqueue(), [database.connect(), database.connect()]
    drain()
    for n, claim in enumerate(kids.claim_batch(2)):
        assert claim.ack(n, tx=connections[n])
    assert drain() == 0
    connections[1].commit()
    assert drain() == 0
    connections[0].commit()
    assert (drain(), outcome(handle)) == (1, [0, 1])


def test_a_child_that_is_requeued_as_the_last_one_ends_is_waited_for(workflow, job, drain, child, kids):
    @workflow
    async def parent():
        return await job.join("ended", await job.spawn("children", child, [{}, {}]))

    handle = parent.enqueue()
    drain()
    first, last = kids.claim_batch(2)
    assert first.fail("broken")
    assert drain() == 0
    assert kids.requeue(first.id)
    assert last.ack("last")
    drain()
    assert kids.claim().ack("mended")
    assert (drain(), outcome(handle)) == (1, ["mended", "last"])


@pytest.mark.parametrize("call", ["step", "checkpoint", "sleep", "receive", "spawn", "join"])
def test_a_worker_that_lost_its_claim_writes_nothing_and_starts_no_further_step(
    workflow, job, drain, queue, clock, database, child, kids, ran, call
):
    async def checkpointed():
        async with job.transaction() as tx:
            await job.checkpoint(tx=tx)

    @workflow
    async def stale():
        handles = await job.spawn("first", child, [{}])
        rows = stored_rows(database)
        clock.advance(30)
        new_claim = queue.claim()
        calls = {
            "step": lambda: job.step("x", lambda: None),
            "checkpoint": lambda: job.step("x", checkpointed),
            "sleep": lambda: job.sleep("x", 1),
            "receive": lambda: job.receive("go"),
            "spawn": lambda: job.spawn("x", child, [{}]),
            "join": lambda: job.join("x", handles),
        }
        try:
            await calls[call]()
        except ClaimLost:
            ran.extend([stored_rows(database) - rows, new_claim.heartbeat()])
            await job.step("compensate", ran.append, "compensated")

    handle = stale.enqueue()
    handle.send("go")
    with suppress(ClaimLost):
        drain()
    assert (ran, names(handle), kids.stats().ready, handle.job().attempts) == ([0, True], ["first"], 1, 2)
    assert database.execute(f"SELECT read_by FROM {database.table('signals')}") == [(None,)]


@pytest.mark.parametrize("call", ["sleep", "spawn"])
def test_a_stale_worker_does_not_go_on_from_its_successors_record(workflow, job, drain, app, clock, child, ran, call):
    @workflow
    async def stale():
        if current_job().job.attempts == 1:
            clock.advance(30)
            in_background(app.drain).result()
        await (job.sleep("x", 0) if call == "sleep" else job.spawn("x", child, [{}]))
        await job.step("pay", ran.append, "paid")

    handle = stale.enqueue()
    drain()
    assert (outcome(handle), ran) == (None, ["paid"])


@on_postgres
@pytest.mark.parametrize("call", ["step", "sleep", "spawn"])
def test_a_write_waits_for_a_take_back_that_is_under_way_and_then_fails(
    workflow, job, drain, database, child, kids, call
):
    rescuer = database.connect()

    @workflow
    async def stale():
        await job.step("first", lambda: None)  # later writes do not update the job, so only their guard locks it
        rescuer.execute(f"UPDATE {database.table('jobs')} SET token = token + 1")
        commits.append(in_background(lambda: (wait_until_blocked_by(rescuer, database), rescuer.commit())))
        arguments = {"step": [lambda: None], "sleep": [1], "spawn": [child, [{}]]}
        await getattr(job, call)("second", *arguments[call])

    handle, commits = stale.enqueue(), []
    drain()
    commits[0].result()
    assert (names(handle), kids.stats().ready) == (["first"], 0)


@on_postgres
def test_a_job_is_not_taken_back_while_its_checkpoint_is_open(workflow, job, drain, queue, clock, ran):
    async def pay():
        async with job.transaction() as tx:
            await job.checkpoint("paid", tx=tx)
            clock.advance(30)
            ran.append(queue.claim())

    @workflow
    async def fulfil():
        await job.step("first", lambda: None)
        return await job.step("pay", pay)

    handle = fulfil.enqueue()
    drain()
    assert (outcome(handle), ran) == ("paid", [None])


@on_postgres
def test_a_cancel_that_meets_a_spawn_takes_its_children(app, workflow, job, drain, database, child, kids):
    blocker = database.connect()

    @workflow
    async def parent():
        await job.join("ended", await job.spawn("children", child, [{}]))

    handle = parent.enqueue()
    # This row stops the spawn at its last statement, when it has the parent locked and its children are not visible.
    columns = "job_id, number, occurrence, started_at, name, kind"
    blocker.execute(f"INSERT INTO {database.table('steps')} ({columns}) VALUES ({handle.id}, 1, 0, 0, '', 'step')")
    draining = in_background(drain)
    wait_until_blocked_by(blocker, database)
    cancelling = in_background(handle.cancel)
    waiters = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND strpos(query, %s) > 0"
    wait_until(lambda: len(database.execute(waiters, [database.schema])) == 2)
    blocker.rollback()
    assert (cancelling.result(), draining.result()) == (True, 1)
    assert (kids.jobs(), stored_rows(database)) == ([], 0)


@pytest.fixture
def hold_commits(app, database):
    """Makes a transaction wait at its commit if it changed a job in this way. Returns the connection that holds it."""
    holder, jobs = database.connect(), database.table("jobs")

    def hold_commits(condition):
        app.store.queues()  # opening the store makes its tables
        database.execute(
            "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(TG_RELID::bigint); RETURN NULL; END'"
        )
        database.execute(
            f"CREATE CONSTRAINT TRIGGER hold AFTER UPDATE ON {jobs} INITIALLY DEFERRED"
            f" FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION hold()"
        )
        holder.execute(f"SELECT pg_advisory_xact_lock('{jobs}'::regclass::bigint)")
        return holder

    return hold_commits


@on_postgres
@pytest.mark.parametrize("wait", ["receive", "join"])
def test_what_lands_while_a_worker_commits_the_suspension_is_not_lost(
    app, workflow, job, child, kids, queue, database, hold_commits, wait
):
    """A worker claims in the transaction that suspends the run, and so meets that suspension's recheck early."""

    @workflow
    async def racing():
        handles = await job.spawn("child", child, [{}])
        return await (job.receive("go") if wait == "receive" else job.join("ended", handles))

    holder, handle = hold_commits("NEW.waiting_for IS NOT NULL"), racing.enqueue()
    worker = in_background(app.run_worker, burst=True, concurrency=1)
    wait_until_blocked_by(holder, database)
    assert handle.send("go", ["landed"]) if wait == "receive" else kids.claim().ack("landed")
    assert queue.claim() is None  # another worker looks, and finds no waiting job to wake
    holder.rollback()
    worker.result()
    assert outcome(handle) == ["landed"]


@on_postgres
def test_a_suspension_while_a_worker_commits_the_last_childs_end_is_woken(
    app, workflow, job, drain, database, hold_commits
):
    holder, workers = hold_commits("NEW.parent_id IS NOT NULL AND NEW.ended_at IS NOT NULL"), []

    @app.task(name="part")
    def part():
        return "landed"

    @workflow
    async def racing():
        handles = await job.spawn("part", part, [{}])
        try:
            return await job.join("ended", handles)
        except BaseException:  # the check has found the child live, and the job is still running
            workers.append(in_background(app.run_worker, burst=True, concurrency=1))
            wait_until_blocked_by(holder, database)
            raise

    handle = racing.enqueue()
    assert (drain(), handle.job().waiting_for) == (1, "ended")
    holder.rollback()
    workers[0].result()
    assert outcome(handle) == ["landed"]
