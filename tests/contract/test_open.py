"""URLs, options, migrations and closing."""

import sqlite3
import traceback

import psycopg
import pytest

from alkstore import AlkstoreError, Busy, Closed, DatabaseError, InvalidArgument
from tests.support.databases import with_settings
from tests.support.jobs import payloads
from tests.support.postgres import free_port
from tests.support.waiting import in_background, start_waiting, wait_until

pytestmark = pytest.mark.contract(version="1.0.0", adr=7)


def test_every_form_of_url_reaches_the_same_database(open_store, database):
    if database.engine == "sqlite":
        urls = [database.path, *(f"{s}:///{database.path}" for s in ["sqlite", "sqlite+aiosqlite"])]
    else:
        schemes = ["postgres", "postgresql+psycopg", "postgresql+psycopg2", "postgresql+asyncpg"]
        urls = [f"{scheme}://{database.url.partition('://')[2]}" for scheme in schemes]
    for url in urls:
        open_store(url).queue("emails").enqueue(str(url))
    assert payloads(open_store().queue("emails")) == [str(url) for url in urls]


def test_an_option_for_the_other_engine_is_ignored(open_store, database):
    options = {"synchronous": "normal", "pool_size": 2, "wake_workers": True, "listen_url": None}
    queue = open_store(**{"schema": "unused", **database.options, **options}).queue("emails")
    assert queue.enqueue("x") == open_store().queue("emails").claim().id


def test_a_bad_busy_timeout_is_refused(open_store):
    for value in [float("nan"), float("inf"), -1, "10"]:
        with pytest.raises(InvalidArgument):
            open_store(busy_timeout_s=value)


def test_after_close_every_call_is_closed(open_store):
    with open_store() as store:
        queue = store.queue("emails")
        job_id = queue.enqueue("x")
        claim = queue.claim()
    store.close()

    for call in [
        *[queue.claim, queue.stats, queue.jobs, claim.ack, claim.heartbeat, store.queues, store.maintain],
        lambda: queue.enqueue("x"),
        lambda: queue.wait_result(job_id),
        lambda: next(iter(queue.claims())),
        lambda: store.transaction().__enter__(),
    ]:
        with pytest.raises(Closed):
            call()
    assert open_store().queue("emails").get_job(job_id).state == "processing"


def test_without_migrate_a_missing_schema_is_an_error_that_names_the_option(open_store, database):
    with pytest.raises(DatabaseError, match="migrate"):
        open_store(migrate=False)
    with pytest.raises((sqlite3.OperationalError, psycopg.errors.UndefinedTable)):
        database.execute(f"SELECT * FROM {database.table('meta')}")
    job_id = open_store().queue("emails").enqueue("x")
    assert open_store(migrate=False).queue("emails").claim().id == job_id


@pytest.mark.direct
def test_a_current_schema_runs_no_ddl_and_takes_no_write_lock(open_store, store, queue, database):
    queue.enqueue("x")
    with store.transaction() as tx:
        queue.enqueue("uncommitted", tx=tx)
        url = database.url
        if database.engine == "postgres":
            url = with_settings(url, default_transaction_read_only="on")
        assert payloads(open_store(url, busy_timeout_s=2).queue("emails")) == ["x"]


def test_a_newer_schema_is_used_as_it_is_until_it_says_we_are_too_old(open_store, store, database):
    meta = database.table("meta")
    [(ours, oldest_usable)] = database.execute(f"SELECT revision, oldest_usable FROM {meta}")
    assert oldest_usable <= ours

    database.execute(f"UPDATE {meta} SET revision = {ours + 5}, oldest_usable = {ours}")
    queue = open_store().queue("emails")
    assert queue.enqueue("x") == queue.claim().id
    assert database.execute(f"SELECT revision FROM {meta}") == [(ours + 5,)]

    database.execute(f"UPDATE {meta} SET oldest_usable = {ours + 1}")
    for migrate in [True, False]:
        with pytest.raises(DatabaseError, match=r"(?i)upgrade"):
            open_store(migrate=migrate)


def test_a_lock_held_too_long_is_busy_and_nothing_is_written(open_store, database):
    open_store()
    queue = open_store(busy_timeout_s=0.2).queue("emails")
    rival = database.connect()
    rival.execute("BEGIN IMMEDIATE" if database.engine == "sqlite" else f"LOCK {database.table('jobs')}")
    with pytest.raises(Busy) as busy:
        queue.enqueue("refused")
    assert isinstance(busy.value.__cause__, sqlite3.Error | psycopg.Error)

    rival.rollback()
    queue.enqueue("accepted")
    assert payloads(queue) == ["accepted"]


def test_a_lock_released_in_time_is_waited_for(queue, database):
    rival = database.connect()
    rival.execute("BEGIN IMMEDIATE" if database.engine == "sqlite" else f"LOCK {database.table('jobs')}")
    enqueuing = start_waiting(queue.enqueue, "x")
    rival.rollback()
    assert enqueuing.result() == queue.claim().id


def test_waiting_too_long_for_a_connection_is_busy(open_store):
    open_store()
    store = open_store(busy_timeout_s=0.2, pool_size=1)
    queue = store.queue("emails")
    with store.transaction(), pytest.raises(Busy):
        in_background(queue.enqueue, "refused").result()
    queue.enqueue("accepted")
    assert payloads(queue) == ["accepted"]


def test_making_a_handle_does_no_io(store, database):
    database.execute(f"ALTER TABLE {database.table('jobs')} RENAME TO elsewhere")
    queue = store.queue("emails", max_attempts=5)
    with pytest.raises(DatabaseError):
        queue.enqueue("x")


@pytest.mark.parametrize("engine", ["sqlite"])
class TestSqlite:
    def test_memory_databases_and_unknown_schemes_are_refused(self, open_store, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        for url in [":memory:", "sqlite:///:memory:", "sqlite://", "", "mysql://127.0.0.1/app", None]:
            with pytest.raises(InvalidArgument):
                open_store(url)
        assert list(tmp_path.iterdir()) == []

    def test_a_relative_path_is_resolved_at_open(self, open_store, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        producer, consumer = open_store("app.db"), open_store("sqlite:///app.db")
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        job_id = producer.queue("emails").enqueue("x")
        assert consumer.queue("emails").get_job(job_id).payload == "x"
        assert list((tmp_path / "elsewhere").iterdir()) == []

    def test_a_path_may_hold_characters_that_are_special_in_urls(self, open_store, tmp_path):
        path = tmp_path / "é 100%25?a=b#c.db"
        queue = open_store(str(path)).queue("emails")
        assert queue.enqueue("x") == queue.jobs()[0].id
        assert path.stat().st_size > 0

    def test_an_unusable_path_is_a_database_error(self, open_store, tmp_path):
        (tmp_path / "notes.txt").write_text("not a database\n" * 100)
        for path in [tmp_path / "missing" / "app.db", tmp_path / "notes.txt", tmp_path]:
            with pytest.raises(DatabaseError):
                open_store(path)
        assert (tmp_path / "notes.txt").read_text() == "not a database\n" * 100

    def test_the_users_tables_and_version_are_untouched_and_the_file_is_in_wal_mode(self, open_store, database):
        database.execute("CREATE TABLE jobs (id INTEGER)")
        database.execute("PRAGMA user_version = 7")
        open_store().queue("emails").enqueue("x")

        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
        assert [name for name in names if not name.startswith(("__alkstore_", "sqlite_"))] == ["jobs"]
        assert database.execute("SELECT * FROM jobs") == []
        assert database.execute("PRAGMA user_version") == [(7,)]
        assert database.execute("PRAGMA journal_mode") == [("wal",)]

    def test_synchronous_is_full_unless_told_otherwise(self, open_store):
        for options, level in [({}, 2), ({"synchronous": "normal"}, 1)]:
            with open_store(**options).transaction() as tx:
                assert tx.execute("PRAGMA synchronous") == [(level,)]
        with pytest.raises(InvalidArgument):
            open_store(synchronous="off")


@pytest.mark.parametrize("engine", ["postgres"])
class TestPostgres:
    def test_each_schema_is_a_separate_store_whatever_its_name(self, open_store, queue, database):
        schema = f'{database.user_schema} A"%s{{x}}'
        try:
            other = open_store(schema=schema).queue("emails")
            other.enqueue("there")
            queue.enqueue("here")
            assert (payloads(queue), other.claim().payload) == (["here"], "there")
        finally:
            database.execute(psycopg.sql.SQL("DROP SCHEMA {} CASCADE").format(psycopg.sql.Identifier(schema)))

    def test_impossible_options_are_refused(self, open_store):
        for options in [{"pool_size": 0}, {"schema": ""}, {"schema": "a\0b"}, {"schema": "x" * 64}]:
            with pytest.raises(InvalidArgument):
                open_store(**options)

    def test_no_message_holds_the_password(self, open_store):
        password, place = "hunter2", f"127.0.0.1:{free_port()}/app"
        for url, error in [
            (f"postgresql://app:{password}@{place}", DatabaseError),
            (f"postgresql://app@{place}?password={password}", DatabaseError),
            (f"postgresql://app:{password}%zz@{place}", AlkstoreError),
            (f"mysql://app:{password}@{place}", InvalidArgument),
        ]:
            with pytest.raises(error) as failure:
                open_store(url, busy_timeout_s=0.1)
            assert password not in "".join(traceback.format_exception(failure.value))

    @pytest.mark.direct
    def test_close_leaves_no_connection_behind(self, open_store, database):
        named = f"SELECT pid FROM pg_stat_activity WHERE application_name = '{database.schema}'"
        with open_store(f"{database.url}&application_name={database.schema}") as store:
            assert store.queue("emails").claim(timeout=0.01) is None
            assert database.execute(named)
        wait_until(lambda: not database.execute(named))

    def test_behind_a_pooler_nothing_is_prepared_and_waiters_poll(self, open_store):
        store = open_store(pooler=True, pool_size=1)
        queue = store.queue("emails")
        for number in range(10):
            queue.enqueue(number)
            assert queue.claim().ack()
        with store.transaction() as tx:
            assert tx.execute("SELECT name FROM pg_prepared_statements") == []
        waiter = start_waiting(queue.claim, timeout=None)
        assert open_store().queue("emails").enqueue("x") == waiter.result().id

    @pytest.mark.direct
    def test_a_listen_url_is_where_the_store_listens(self, open_store, database):
        direct = f"{database.url}&application_name={database.schema}"
        queue = open_store(pooler=True, listen_url=direct).queue("emails")
        waiter = start_waiting(queue.claim, timeout=None)
        named = f"SELECT pid FROM pg_stat_activity WHERE application_name = '{database.schema}'"
        assert len(wait_until(lambda: database.execute(named))) == 1
        assert queue.enqueue("x") == waiter.result().id
