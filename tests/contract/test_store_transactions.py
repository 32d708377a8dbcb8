"""`store.transaction()`."""

import sqlite3
from contextlib import suppress

import psycopg
import pytest

from alkstore import Busy, CodecError, DatabaseError, InvalidArgument
from tests.support.databases import with_settings
from tests.support.jobs import payloads
from tests.support.waiting import in_background, start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=4)

DRIVER_ERRORS = (sqlite3.Error, psycopg.Error)


class RollBack(BaseException):
    """Not an `Exception`, since any exception at all must roll back."""


def test_a_job_and_the_users_row_appear_together_at_commit(store, queue, orders):
    with store.transaction() as tx:
        orders.add(tx, 42)
        job_id = queue.enqueue({"order": 42}, tx=tx)
        assert queue.get_job(job_id, tx=tx).payload == {"order": 42}
        assert (orders.committed(), queue.get_job(job_id)) == ([], None)
    assert (orders.committed(), queue.claim().id) == ([42], job_id)


def test_any_exception_rolls_everything_back_and_comes_out_unchanged(store, queue, orders):
    def write_then_raise(error):
        with store.transaction() as tx:
            queue.enqueue_many(["a", "b"], tx=tx)
            orders.add(tx, 42)
            raise error

    for error in [ValueError(), RollBack(), sqlite3.OperationalError(), psycopg.OperationalError()]:
        with pytest.raises(type(error)) as raised:
            write_then_raise(error)
        assert raised.value is error
        assert (orders.committed(), payloads(queue)) == ([], [])


def test_ack_and_cancel_follow_the_transaction(store, queue):
    _, waiting = queue.enqueue_many(["running", "waiting"])
    claim = queue.claim()
    with suppress(RollBack), store.transaction() as tx:
        assert (claim.ack(tx=tx), queue.cancel(waiting, tx=tx)) == (True, True)
        raise RollBack
    assert payloads(queue) == ["running", "waiting"]

    with store.transaction() as tx:
        assert (claim.ack(tx=tx), queue.cancel(waiting, tx=tx)) == (True, True)
        assert (claim.ack(tx=tx), queue.cancel(waiting, tx=tx)) == (False, False)
    assert payloads(queue) == []


def test_execute_returns_a_list_of_tuples(store, orders, database):
    with store.transaction() as tx:
        assert orders.add(tx, 1) == []
        assert tx.execute("INSERT INTO orders VALUES (2), (3) RETURNING id") == [(2,), (3,)]
        assert tx.execute("SELECT id, '5%?' FROM orders WHERE id = 1") == [(1, "5%?")]
        named = ":id" if database.engine == "sqlite" else "%(id)s"
        assert tx.execute(f"SELECT id FROM orders WHERE id > {named}", {"id": 3}) == []
    assert orders.committed() == [1, 2, 3]


def test_a_failed_statement_dooms_the_transaction_even_if_caught(store, queue, orders):
    def carry_on_after_a_failure():
        with store.transaction() as tx:
            orders.add(tx, 1)
            queue.enqueue("before", tx=tx)
            with pytest.raises(DatabaseError) as failure:
                orders.add(tx, 1)
            assert isinstance(failure.value.__cause__, DRIVER_ERRORS)
            with pytest.raises(DatabaseError):
                orders.add(tx, 2)
            with pytest.raises(DatabaseError):
                queue.enqueue("after", tx=tx)

    with pytest.raises(DatabaseError):
        carry_on_after_a_failure()
    assert (orders.committed(), payloads(queue)) == ([], [])
    assert queue.enqueue("next") == queue.claim().id


def test_a_failed_commit_is_a_database_error_and_leaves_nothing(store, queue, orders, database):
    database.execute("CREATE TABLE lines (o INTEGER REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
    if database.engine == "sqlite":
        with store.transaction() as tx:
            if tx.execute("PRAGMA foreign_keys") != [(1,)]:
                pytest.skip("without foreign keys, SQLite has no constraint that fails at commit")

    def violate_at_commit():
        with store.transaction() as tx:
            queue.enqueue("x", tx=tx)
            tx.execute("INSERT INTO lines VALUES (404)")

    with pytest.raises(DatabaseError):
        violate_at_commit()
    queue.enqueue("next")
    assert payloads(queue) == ["next"]


def test_a_refusal_does_not_spoil_the_transaction(store, queue, orders):
    with store.transaction() as tx:
        orders.add(tx, 1)
        with pytest.raises(CodecError):
            queue.enqueue_many(["fine", object()], tx=tx)
        with pytest.raises(InvalidArgument):
            queue.enqueue("x", priority=2**31, tx=tx)
        queue.enqueue("kept", tx=tx)
    assert (orders.committed(), payloads(queue)) == ([1], ["kept"])


def test_a_finished_transaction_is_refused(store, queue):
    with store.transaction() as committed:
        pass
    with suppress(RollBack), store.transaction() as rolled_back:
        raise RollBack
    with store.transaction():  # Likely to reuse their connection.
        for tx in [committed, rolled_back]:
            with pytest.raises(InvalidArgument):
                queue.enqueue("x", tx=tx)
            with pytest.raises(InvalidArgument):
                tx.execute("SELECT 1")
    assert payloads(queue) == []


def test_another_threads_write_is_not_part_of_the_transaction(store, queue):
    with suppress(RollBack), store.transaction() as tx:
        queue.enqueue("rolled back", tx=tx)
        other = in_background(queue.enqueue, "independent")
        assert "rolled back" not in in_background(payloads, queue).result()
        raise RollBack
    other.result()
    assert payloads(queue) == ["independent"]


@pytest.mark.parametrize("engine", ["sqlite"])
class TestSqlite:
    def test_the_holder_of_the_transaction_gets_busy_instead_of_waiting_for_itself(self, open_store):
        store = open_store(busy_timeout_s=3600)
        queue = store.queue("emails")
        # With nothing to claim and nothing to expire, those calls would only read.
        queue.enqueue("ready")
        queue.enqueue("expired", expires=-1)
        with store.transaction() as tx:
            with pytest.raises(Busy, match="tx="):
                queue.enqueue("forgot")
            for write in [queue.claim, store.maintain, store.transaction().__enter__]:
                with pytest.raises(Busy):
                    write()
            queue.enqueue("kept", tx=tx)
        assert payloads(queue, state="pending") == ["ready", "expired", "kept"]

    def test_other_writers_wait_for_the_transaction(self, store, queue):
        with store.transaction() as tx:
            other = start_waiting(queue.enqueue, "second")
            queue.enqueue("first", tx=tx)
        other.result()
        assert payloads(queue) == ["first", "second"]

    def test_the_write_lock_is_taken_at_the_start(self, store, database):
        with store.transaction(), pytest.raises(sqlite3.OperationalError, match="locked"):
            database.connect(timeout=0).execute("BEGIN IMMEDIATE")


@pytest.mark.parametrize("engine", ["postgres"])
@pytest.mark.direct
def test_our_transactions_are_read_committed_whatever_the_servers_default(open_store, database):
    store = open_store(with_settings(database.url, default_transaction_isolation="serializable"))
    with store.transaction() as tx:
        assert tx.execute("SHOW transaction_isolation") == [("read committed",)]


@pytest.mark.parametrize("engine", ["postgres"])
@pytest.mark.direct
def test_our_single_statements_are_read_committed_too(open_store, database):
    store = open_store(with_settings(database.url, default_transaction_isolation="serializable"))
    queue = store.queue("emails")
    job_id = queue.enqueue("x")
    rival = database.connect()
    rival.execute(f"UPDATE {database.table('jobs')} SET priority = 1")
    cancelling = start_waiting(queue.cancel, job_id)
    rival.commit()
    assert cancelling.result() is True
