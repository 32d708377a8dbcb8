"""What must hold through any ORM. A subclass supplies the fixture `orm`.

An `orm` has `tx`, to pass as `tx=`; `execute(sql)`; and the context managers `transaction()` and `savepoint()`, which
roll back on an exception. The fixture `autocommitting` is a `tx` that commits each statement.
"""

from contextlib import closing, contextmanager, suppress
from contextvars import copy_context

import pytest

from alkstore import App, Busy, DatabaseError, InvalidArgument, current_job
from tests.support.blocking import unwrap
from tests.support.jobs import payloads
from tests.support.orders import Orders
from tests.support.waiting import PATIENCE_S

AWKWARD = "100% ? %s %(a)s :name $1 '\\ \0 🐘"


class Undo(Exception):
    pass


@contextmanager
def rolled_back(block):
    with suppress(Undo), block:
        yield
        raise Undo


async def await_with(context, coroutine):
    """In the current task, which owns the async session, but with the handler's context variables."""
    for variable, value in context.items():
        variable.set(value)
    return await coroutine


def every_write(store):
    """Each write that takes `tx=`, arranged just before it is yielded, after a view of what it changes."""
    queue, stream = store.queue("emails"), store.stream("sales")
    yield queue.jobs, lambda tx: queue.enqueue("x", tx=tx)
    yield queue.jobs, lambda tx: queue.enqueue_many(["x", "y", "z"], delay=5, expires=60, tx=tx)
    job_id = queue.enqueue("x")
    yield queue.jobs, lambda tx: queue.cancel(job_id, tx=tx)
    for retention in [0, 60]:
        queue = store.queue(f"kept for {retention}", done_retention_s=retention)
        queue.enqueue("x")
        claim = queue.claim()
        yield queue.jobs, lambda tx, claim=claim: claim.ack("sent", tx=tx)
    yield lambda: len(stream.read_since(0)), lambda tx: stream.publish("x", tx=tx)
    yield lambda: len(stream.read_since(0)), lambda tx: stream.publish_many(["y", "z"], key="k", tx=tx)
    first, second, _ = (event.offset for event in stream.read_since(0))
    yield stream.consumers, lambda tx: stream.save_offset("totals", first, tx=tx)
    yield stream.consumers, lambda tx: stream.save_offset("totals", second, expected=first, tx=tx)


class OrmCases:
    @pytest.fixture
    def queue(self, store):
        return store.queue("emails")

    @pytest.mark.parametrize("ours_first", [True, False], ids=["ours-first", "ours-later"])
    def test_commit_keeps_both_writes_and_rollback_keeps_neither(self, store, database, orm, ours_first):
        orders = Orders(database)
        for order, (view, write) in enumerate(every_write(store)):
            before = view()
            for commits in [False, True]:
                with orm.transaction() if commits else rolled_back(orm.transaction()):
                    if ours_first:
                        write(orm.tx)
                    orm.execute(f"INSERT INTO orders VALUES ({order})")
                    if not ours_first:
                        write(orm.tx)
                assert (view() != before, order in orders.committed()) == (commits, commits)

    def test_a_checkpoint_and_a_signal_commit_with_the_callers_rows(
        self, store, database, clock, api, background_loop, orm
    ):
        orders, app, tries = Orders(database), App(database.url, clock=clock, **database.options), []

        def call(target, name, *args):
            if api == "sync":
                return getattr(target, name)(*args, tx=orm.tx)
            return background_loop.run(
                await_with, copy_context(), getattr(target, f"a{name}")(*args, tx=unwrap(orm.tx))
            )

        def pay() -> str:
            tries.append(len(tries))
            with orm.transaction():
                call(current_job(), "checkpoint", AWKWARD)
                call(handle, "send", "paid", len(tries))
                orm.execute(f"INSERT INTO orders VALUES ({len(tries)})")
                if len(tries) == 1:
                    raise Undo
            raise Undo  # as if the worker had died just after the commit

        @app.task(name="fulfil", retry_delays=[0])
        def fulfil():
            return [current_job().step("pay", pay), current_job().receive("paid")]

        with closing(app):
            handle = fulfil.enqueue()
            assert [app.drain(raise_errors=False) for _ in range(4)] == [1, 1, 1, 0]
            assert (handle.result(), orders.committed(), len(tries)) == ([AWKWARD, 2], [2], 2)

    def test_our_write_commits_when_it_is_the_only_statement(self, queue, orm):
        with orm.transaction():
            queue.enqueue(AWKWARD, tx=orm.tx)
            queue.enqueue_many([AWKWARD, None], tx=orm.tx)
            assert payloads(queue) == []
        assert payloads(queue) == [AWKWARD, AWKWARD, None]

    def test_reads_see_the_callers_uncommitted_writes(self, store, queue, orm):
        stream = store.stream("sales")
        offset = stream.publish("x")
        with orm.transaction():
            job_id = queue.enqueue(AWKWARD, tx=orm.tx)
            seen = queue.get_job(job_id, tx=orm.tx)
            assert stream.save_offset("totals", offset, tx=orm.tx) is True
            assert (stream.get_offset("totals", tx=orm.tx), stream.get_offset("totals")) == (offset, 0)
            assert queue.get_job(job_id) is None
        assert seen == queue.get_job(job_id)

    def test_writes_say_whether_they_changed_anything(self, store, queue, orm):
        stream = store.stream("sales")
        offset = stream.publish("x")
        _, job_id = queue.enqueue_many(["acked", "cancelled"])
        claim = queue.claim()
        with orm.transaction():
            for changed in [True, False]:
                assert claim.ack(tx=orm.tx) is changed
                assert queue.cancel(job_id, tx=orm.tx) is changed
                assert stream.save_offset("totals", offset, expected=0, tx=orm.tx) is changed

    def test_a_notification_is_sent_only_by_a_commit(self, store, orm):
        with store.listen("news") as listener:
            with rolled_back(orm.transaction()):
                store.notify("news", "undone", tx=orm.tx)
            with orm.transaction():
                store.notify("news", AWKWARD, tx=orm.tx)
            assert listener.recv(timeout=PATIENCE_S).payload == AWKWARD

    def test_the_callers_savepoints_cover_our_writes(self, queue, orm):
        with orm.transaction():
            queue.enqueue("before", tx=orm.tx)
            with rolled_back(orm.savepoint()):
                queue.enqueue_many(["undone", "undone"], tx=orm.tx)
            with orm.savepoint():
                queue.enqueue_many(["kept", "kept"], tx=orm.tx)
            assert payloads(queue) == []
        assert payloads(queue) == ["before", "kept", "kept"]

    def test_in_autocommit_our_write_stands_alone(self, store, autocommitting):
        for view, write in every_write(store):
            before = view()
            write(autocommitting)
            assert view() != before

    def test_in_autocommit_a_batch_that_is_refused_halfway_leaves_nothing(self, queue, database, autocommitting):
        jobs, poison = database.table("jobs"), "'\"poison\"'"
        database.execute(
            f"CREATE TRIGGER refuse BEFORE INSERT ON {jobs} WHEN NEW.payload = {poison}"
            " BEGIN SELECT RAISE(ABORT, 'no'); END"
            if database.engine == "sqlite"
            else f"ALTER TABLE {jobs} ADD CHECK (payload <> {poison})"
        )
        with pytest.raises(DatabaseError):
            queue.enqueue_many([*range(2500), "poison"], tx=autocommitting)
        queue.enqueue("after", tx=autocommitting)
        assert payloads(queue) == ["after"]

    def test_a_write_from_a_stale_snapshot_is_busy_and_a_retry_cures_it(self, store, queue, database, orm):
        stream = store.stream("sales")
        first, second = stream.publish_many(["x", "y"])
        queue.enqueue_many(["acked", "cancelled"])
        acked, cancelled = queue.claim_batch(2)
        for interfere, write in [
            (lambda: acked.heartbeat(600), lambda: acked.ack(tx=orm.tx)),
            (lambda: cancelled.heartbeat(600), lambda: queue.cancel(cancelled.id, tx=orm.tx)),
            (lambda: stream.save_offset("totals", first), lambda: stream.save_offset("totals", second, tx=orm.tx)),
        ]:
            with rolled_back(orm.transaction()):
                # On SQLite a savepoint opens a deferred transaction, if the ORM has not yet.
                strict = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
                orm.execute("SAVEPOINT snapshot" if database.engine == "sqlite" else strict)
                orm.execute(f"SELECT count(*) FROM {database.table('jobs')}")
                assert interfere()
                with pytest.raises(Busy, match="retry the whole transaction"):
                    write()
            with orm.transaction():
                assert write()

    def test_a_store_on_the_other_engine_refuses_it(self, request, engine, open_store, orm):
        other = request.getfixturevalue("postgres_database" if engine == "sqlite" else "sqlite_database")
        with open_store(other.url, **other.options) as store, pytest.raises(InvalidArgument, match="the store is on"):
            store.queue("emails").enqueue("x", tx=orm.tx)
