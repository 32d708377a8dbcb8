"""`tx=` with the caller's own sqlite3, aiosqlite or psycopg connection."""

import sqlite3
import sys
from contextlib import closing

import psycopg
import pytest
from psycopg.adapt import Loader
from psycopg.rows import dict_row

import alkstore
from alkstore import Busy, CodecError, DatabaseError, InvalidArgument, PayloadTooLarge
from tests.support.blocking import unwrap
from tests.support.jobs import ids, payloads

pytestmark = pytest.mark.contract(version="1.0.0", adr=4)

needs_3_12 = pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 gains autocommit= in 3.12")
on_sqlite = pytest.mark.parametrize("engine", ["sqlite"])
on_postgres = pytest.mark.parametrize("engine", ["postgres"])

OPENS_ITS_OWN_TRANSACTIONS = [
    pytest.param("sqlite", {}, id="sqlite-default"),
    pytest.param("sqlite", {"isolation_level": "IMMEDIATE"}, id="sqlite-immediate"),
    pytest.param("sqlite", {"autocommit": False}, id="sqlite-manual", marks=needs_3_12),
    pytest.param(
        "sqlite",
        {"autocommit": False, "isolation_level": None},
        id="sqlite-manual-no-level",
        marks=needs_3_12,
    ),
    pytest.param("postgres", {}, id="postgres-default"),
]
AUTOCOMMITS = [
    pytest.param("sqlite", {"isolation_level": None}, id="sqlite-no-level"),
    pytest.param("sqlite", {"autocommit": True}, id="sqlite-autocommit", marks=needs_3_12),
    pytest.param("postgres", {"autocommit": True}, id="postgres-autocommit"),
]


def autocommits(mode):
    return mode.get("autocommit", mode.get("isolation_level", "") is None)


def in_transaction(connection, engine):
    if engine == "sqlite":
        return connection.in_transaction
    return connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE


def every_write(store):
    """Each write that takes `tx=`, arranged just before it is yielded, with the queue it changes."""
    queue = store.queue("emails")
    yield queue, lambda tx: queue.enqueue("x", tx=tx)
    yield queue, lambda tx: queue.enqueue_many(["x", "y", "z"], tx=tx)
    job_id = queue.enqueue("x")
    yield queue, lambda tx: queue.cancel(job_id, tx=tx)
    for retention in [0, 60]:
        queue = store.queue(f"kept for {retention}", done_retention_s=retention)
        queue.enqueue("x")
        claim = queue.claim()
        yield queue, lambda tx, claim=claim: claim.ack("sent", tx=tx)


@pytest.mark.parametrize("ours_first", [True, False], ids=["ours-first", "ours-later"])
@pytest.mark.parametrize(("engine", "mode"), OPENS_ITS_OWN_TRANSACTIONS + AUTOCOMMITS)
def test_our_write_rolls_back_and_commits_with_the_callers(store, connect, orders, mode, ours_first):
    connection = connect(**mode)
    for order, (queue, write) in enumerate(every_write(store)):
        before = queue.jobs()
        for outcome in ["rollback", "commit"]:
            if autocommits(mode):
                connection.execute("BEGIN")
            if not ours_first:
                orders.add(connection, order)
            assert write(connection)
            if ours_first:
                orders.add(connection, order)
            assert (queue.jobs(), order in orders.committed()) == (before, False)

            if autocommits(mode):
                connection.execute(outcome)
            else:
                getattr(connection, outcome)()
            committed = outcome == "commit"
            assert (queue.jobs() != before, order in orders.committed()) == (committed, committed)


@pytest.mark.parametrize(("engine", "mode"), AUTOCOMMITS)
def test_in_autocommit_with_no_transaction_open_our_write_stands_alone(store, connect, engine, mode):
    connection = connect(**mode)
    for queue, write in every_write(store):
        before = queue.jobs()
        assert write(connection)
        assert not in_transaction(connection, engine)
        assert queue.jobs() != before


@pytest.mark.parametrize(("engine", "mode"), OPENS_ITS_OWN_TRANSACTIONS + AUTOCOMMITS)
def test_a_batch_that_the_database_refuses_halfway_leaves_nothing(queue, connect, database, engine, mode):
    jobs, poison = database.table("jobs"), "'\"poison\"'"
    database.execute(
        f"CREATE TRIGGER refuse BEFORE INSERT ON {jobs} WHEN NEW.payload = {poison}"
        " BEGIN SELECT RAISE(ABORT, 'no'); END"
        if engine == "sqlite"
        else f"ALTER TABLE {jobs} ADD CHECK (payload <> {poison})"
    )
    connection = connect(**mode)
    with pytest.raises(DatabaseError) as failure:
        queue.enqueue_many([*range(2500), "poison"], tx=connection)

    assert isinstance(failure.value.__cause__, sqlite3.Error | psycopg.Error)
    assert not (autocommits(mode) and in_transaction(connection, engine))
    connection.commit()
    assert payloads(queue) == []


def test_get_job_sees_the_callers_uncommitted_writes(queue, connect):
    connection = connect()
    job_id = queue.enqueue("x", tx=connection)
    assert (queue.get_job(job_id, tx=connection).payload, queue.get_job(job_id)) == ("x", None)
    assert queue.cancel(job_id, tx=connection)
    assert queue.get_job(job_id, tx=connection) is None


def test_the_callers_savepoints_cover_our_writes(queue, connect):
    connection = connect()
    queue.enqueue("kept", tx=connection)
    connection.execute("SAVEPOINT attempt")
    queue.enqueue_many(["undone"], tx=connection)
    connection.execute("ROLLBACK TO attempt")
    connection.commit()
    assert payloads(queue) == ["kept"]


def test_a_refusal_never_spoils_the_callers_transaction(queue, connect, orders):
    connection = connect()
    orders.add(connection, 1)
    for error, payload, options in [
        (CodecError, object(), {}),
        (PayloadTooLarge, "x" * 2**24, {}),
        (InvalidArgument, "x", {"priority": 2**31}),
        (InvalidArgument, "x", {"max_attempts": 2**63}),
        (InvalidArgument, "x", {"delay": 1e18}),
    ]:
        with pytest.raises(error):
            queue.enqueue_many(["fine", payload], tx=connection, **options)
    queue.enqueue("\0\ud800", tx=connection)
    connection.commit()
    assert (orders.committed(), payloads(queue)) == ([1], ["\0\ud800"])


def test_an_impossible_id_never_spoils_the_callers_transaction(queue, connect, orders):
    connection = connect()
    orders.add(connection, 1)
    for job_id in [2**63, -(2**63) - 1, "seven", None]:
        for call in [queue.get_job, queue.cancel]:
            try:
                found = call(job_id, tx=connection)
            except InvalidArgument:  # The contract allows either answer.
                found = None
            assert not found
    connection.commit()
    assert orders.committed() == [1]


def test_a_lost_claim_acks_false_and_leaves_the_transaction_usable(queue, connect, orders):
    queue.enqueue("x")
    claim = queue.claim()
    claim.release()
    connection = connect()
    assert claim.ack(tx=connection) is False
    orders.add(connection, 1)
    connection.commit()
    assert (orders.committed(), payloads(queue)) == ([1], ["x"])


def test_closing_the_store_leaves_the_callers_transaction_alone(open_store, store, queue, connect):
    connection = connect()
    queue.enqueue("x", tx=connection)
    store.close()
    connection.commit()
    assert payloads(open_store().queue("emails")) == ["x"]


def test_a_closed_connection_is_a_database_error(queue, connect):
    connection = connect()
    connection.close()
    with pytest.raises(DatabaseError):
        queue.enqueue("x", tx=connection)


def test_the_wrong_engine_or_no_connection_at_all_is_refused(
    queue, api, engine, sqlite_database, postgres_database, background_loop
):
    other = postgres_database if engine == "sqlite" else sqlite_database
    with closing(other.connect() if api == "sync" else background_loop.call(other.aconnect)) as connection:
        for tx in [connection, "connection", object(), False]:
            with pytest.raises(InvalidArgument):
                queue.enqueue("x", tx=tx)
    assert payloads(queue) == []


def test_sync_for_async_and_async_for_sync_are_refused(queue, api, database, background_loop):
    if api == "sync":
        connection = background_loop.call(database.aconnect)
        other = background_loop.call(alkstore.aopen, database.url, **database.options)
    else:
        connection, other = database.connect(), alkstore.open(database.url, **database.options)
    with closing(connection), other, other.transaction() as transaction:
        for tx in [connection, transaction]:
            with pytest.raises(InvalidArgument):
                queue.enqueue("x", tx=unwrap(tx))
    assert payloads(queue) == []


def assert_everything_works_through(connection, store):
    queue = store.queue("émails", done_retention_s=60)
    first = queue.enqueue({"a": "é"}, tx=connection, expires=60)
    second, third = queue.enqueue_many([2, 3], tx=connection)
    assert queue.cancel(third, tx=connection) is True
    seen = queue.get_job(first, tx=connection)
    connection.commit()
    assert ids(queue.jobs()) == [first, second]
    assert (seen, seen.payload) == (queue.get_job(first), {"a": "é"})

    queue.claim().retry("refusé", delay=0)
    assert queue.claim(worker_id="wörker").ack("é", tx=connection) is True
    seen = queue.get_job(first, tx=connection)
    connection.commit()
    assert (seen, seen.result, seen.last_error) == (queue.get_job(first), "é", "refusé")


@on_sqlite
class TestSqlite:
    @pytest.mark.parametrize(
        ("setting", "factory"),
        [
            ("row_factory", sqlite3.Row),
            ("row_factory", lambda cursor, row: "mangled"),
            ("text_factory", bytes),
            ("text_factory", lambda data: "mangled"),
        ],
        ids=["named-rows", "mangled-rows", "bytes-text", "mangled-text"],
    )
    def test_the_callers_factories_neither_leak_nor_change(self, store, connect, setting, factory):
        connection = connect()
        setattr(connection, setting, factory)
        assert_everything_works_through(connection, store)
        assert getattr(connection, setting) is factory
        assert connection.isolation_level == ""

    def test_the_callers_converters_do_not_leak(self, store, connect, monkeypatch):
        for declared in ["INTEGER", "INT", "BIGINT", "TEXT", "BLOB", "REAL", "JSON", "TIMESTAMP"]:
            monkeypatch.setitem(sqlite3.converters, declared, lambda data: "mangled")
        connection = connect(detect_types=sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES)
        assert_everything_works_through(connection, store)

    def test_the_callers_cursor_class_does_not_leak(self, store, connect):
        class DictConnection(sqlite3.Connection):
            def cursor(self):
                cursor = super().cursor()
                cursor.row_factory = lambda cursor, row: {"row": row}
                return cursor

        assert_everything_works_through(connect(factory=DictConnection), store)

    def test_the_callers_pragmas_are_left_alone(self, store, connect):
        connection = connect(timeout=1.234)
        pragmas = ["busy_timeout", "synchronous", "foreign_keys", "temp_store"]
        before = [connection.execute(f"PRAGMA {name}").fetchall() for name in pragmas]
        assert_everything_works_through(connection, store)
        assert [connection.execute(f"PRAGMA {name}").fetchall() for name in pragmas] == before

    def test_a_read_does_not_take_the_write_lock(self, queue, connect):
        connection = connect()
        assert queue.get_job(queue.enqueue("x"), tx=connection).payload == "x"
        assert not connection.in_transaction

    def test_a_deferred_transaction_with_a_stale_snapshot_is_busy_and_told_the_cure(self, queue, connect, orders):
        connection = connect()
        connection.execute("BEGIN")
        connection.execute("SELECT * FROM orders").fetchall()
        queue.enqueue("committed meanwhile")
        with pytest.raises(Busy, match="IMMEDIATE"):
            queue.enqueue("x", tx=connection)
        assert connection.in_transaction


@on_postgres
class TestPostgres:
    @pytest.mark.parametrize("cursor", ["Cursor", "ClientCursor", "RawCursor"])
    def test_the_callers_factories_neither_leak_nor_change(self, store, connect, api, cursor):
        factory = getattr(psycopg, f"Async{cursor}" if api == "async" else cursor)
        connection = connect(row_factory=dict_row, cursor_factory=factory)
        assert_everything_works_through(connection, store)
        assert (connection.row_factory, connection.cursor_factory) == (dict_row, factory)
        assert connection.autocommit is False

    def test_the_callers_loaders_neither_leak_nor_change(self, store, connect):
        class Mangler(Loader):
            def load(self, data):
                return "mangled"

        connection = connect()
        for name in ["int2", "int4", "int8", "numeric", "text", "bool", "json", "jsonb", "timestamptz"]:
            connection.adapters.register_loader(name, Mangler)
        assert_everything_works_through(connection, store)
        assert connection.execute("SELECT 1").fetchall() == [("mangled",)]

    def test_the_callers_settings_neither_matter_nor_change(self, store, connect):
        connection = connect()
        connection.execute("SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'German'; SET search_path = ''")
        assert_everything_works_through(connection, store)
        before = connection.execute("SHOW ALL").fetchall()
        store.queue("emails").enqueue("x", tx=connection)
        assert connection.execute("SHOW ALL").fetchall() == before

    def test_our_write_joins_a_transaction_block(self, queue, connect):
        connection = connect(autocommit=True)
        for payload, roll_back in [("undone", True), ("kept", False)]:
            with connection.transaction(force_rollback=roll_back):
                queue.enqueue(payload, tx=connection)
        assert payloads(queue) == ["kept"]

    def test_our_write_works_in_a_pipeline(self, queue, connect):
        connection = connect()
        with connection.pipeline():
            job_id = queue.enqueue("x", tx=connection)
        connection.commit()
        assert ids(queue.jobs()) == [job_id]

    def test_the_time_is_not_the_start_of_the_callers_transaction(self, live_store, connect):
        queue, connection = live_store.queue("emails"), connect()
        connection.execute("SELECT pg_sleep(0.01)")
        [(after_the_start,)] = connection.execute("SELECT clock_timestamp()").fetchall()
        assert queue.get_job(queue.enqueue("x", tx=connection), tx=connection).created_at >= after_the_start

    @pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
    def test_a_conflict_in_a_stricter_transaction_is_busy_and_a_retry_cures_it(self, queue, connect, level):
        connection = connect()
        for write in [lambda c: c.ack(tx=connection), lambda c: queue.cancel(c.id, tx=connection)]:
            queue.enqueue("x")
            claim = queue.claim()
            connection.execute(f"SET TRANSACTION ISOLATION LEVEL {level}; SELECT 1")
            assert claim.heartbeat(600)
            with pytest.raises(Busy):
                write(claim)
            connection.rollback()
            assert write(claim)
            connection.commit()

    def test_an_open_ack_stalls_no_one_and_is_not_taken_back(self, store, queue, connect, clock):
        _, lapsed = queue.enqueue_many(["acked", "lapsed"])
        acked, _ = queue.claim_batch(2)
        connection = connect()
        assert acked.ack(tx=connection)
        clock.advance(900)

        store.maintain()
        assert ids(queue.claim_batch(5)) == [lapsed]
        connection.commit()
        assert ids(queue.jobs()) == [lapsed]
