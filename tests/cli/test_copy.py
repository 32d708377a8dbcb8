"""`alkstore copy`, from either engine to either."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress

import pytest

import alkstore
from alkstore._open import find_engine
from alkstore_app.services.copying import copy_store
from alkstore_domain.store.copying import BATCH_ROWS
from alkstore_domain.store.settings import check_settings
from tests.support.copying import (
    AWKWARD,
    ENGINES,
    Shop,
    arguments,
    catalogue,
    contents,
    is_empty,
    opened,
    place,
    use_every_feature,
)
from tests.support.databases import PostgresDatabase, SqliteDatabase, with_settings
from tests.support.waiting import wait_until

pytestmark = pytest.mark.contract(version="1.1.0", adr=37)

# What only one engine has, and so is not copied as it is.
EXCEPTIONS = {
    "notifications": "only those who were listening get a notification, and Postgres keeps none",
    "staged_events": "they become events: see test_events_that_have_no_offset_yet_get_theirs",
    "meta.job_id_floor": "it is a counter: see test_ids_offsets_and_fences_go_on_though_the_highest_were_deleted",
}
FULL_SIZE = os.environ.get("ALKSTORE_FULL_SIZE") == "1"

from_sqlite = pytest.mark.parametrize("source", ["sqlite"], indirect=True)
from_postgres = pytest.mark.parametrize("source", ["postgres"], indirect=True)
to_sqlite = pytest.mark.parametrize("target", ["sqlite"], indirect=True)
to_postgres = pytest.mark.parametrize("target", ["postgres"], indirect=True)


@pytest.fixture(params=ENGINES)
def source(request):
    with place(request, request.param, "source") as database:
        yield database


@pytest.fixture(params=ENGINES)
def target(request):
    with place(request, request.param, "target") as database:
        yield database


@pytest.fixture
def command(source, target):
    return arguments(source, target)


def add_jobs(database, count, payload=None):
    with opened(database) as store:
        for done in range(0, count, 10_000):
            store.queue("q").enqueue_many([payload] * min(10_000, count - done))


def add_worker(database, seen_at):
    description = json.dumps({"host": "web1", "pid": 7, "concurrency": 1, "queues": [], "tasks": [], "running": []})
    columns = "id, started_at, seen_at, description"
    database.execute(f"INSERT INTO {database.table('workers')} ({columns}) VALUES ('w', 0, {seen_at}, '{description}')")


def comparable(database):
    return {
        table: Counter(
            tuple((name, value) for name, value in row.items() if f"{table}.{name}" not in EXCEPTIONS) for row in rows
        )
        for table, rows in contents(database).items()
        if table not in EXCEPTIONS
    }


def public_view(shop, run_id):
    store = shop.app.store
    fields = [name for name, value in vars(alkstore.Job).items() if isinstance(value, property)]
    assert {"id", "payload", "last_error", "progress"} <= set(fields)
    jobs = list(store.find_jobs())
    streams = [store.stream(name) for name in ("orders", "trimmed")]
    return {
        "queues": store.queues(),
        "jobs": [{name: getattr(job, name) for name in fields} for job in jobs],
        "history": [store.queue(job.queue).history(job.id) for job in jobs if job.state == "dead"],
        "steps": shop.fulfil.handle(run_id).steps(),
        "tasks": store.task_stats(),
        "schedules": [(s.name, s.spec, s.payload, s.tz, s.paused, s.next_fire_at) for s in store.schedules()],
        "streams": [(stream.head(), stream.consumers()) for stream in streams],
        "events": [(e.offset, e.key, e.payload, e.created_at) for stream in streams for e in stream.read_since(0)],
    }


def work_off(queue):
    payloads = []
    while claim := queue.claim():
        payloads.append(claim.payload)
        claim.ack()
    return payloads


def test_a_store_with_every_feature_reads_the_same_and_carries_on(bare, command, source, target, clock):
    with closing(Shop(source, clock)) as old:
        run_id = use_every_feature(old, clock)
        assert sorted(old.ran) == ["charge", "ship 0"]
        assert old.fulfil.handle(run_id).job().waiting_for == "shipped"
        expected = public_view(old, run_id)
    before = contents(source)

    assert bare.ok(*command).startswith(f"Copied {len(expected['jobs'])} jobs, 2 events and ")

    assert contents(source) == before
    with closing(Shop(target, clock)) as new:
        assert public_view(new, run_id) == expected
        store, keyed, run = new.app.store, new.app.store.queue("keyed"), new.fulfil.handle(run_id)
        ids = {job.payload: job.id for job in keyed.jobs()}
        assert keyed.enqueue("again", unique_key=AWKWARD) == ids["unique"]
        assert keyed.enqueue("latest", debounce_key="typing", delay=30) == ids["debounced"]
        assert work_off(keyed) == ["first", "second", "unique"]
        assert work_off(store.queue("fair")) == ["b1", "a2", "b2"]
        assert store.queue("throttled").claim() is None
        assert store.rate_delay("api", 1, 10**5) > 0
        assert store.try_lock("held", 1) is None
        assert work_off(store.outbox("mail").queue) == ["hello"]

        clock.advance(3600)
        assert keyed.requeue(ids["halts"])
        assert sorted(work_off(keyed)) == ["halted", "halts", "latest", "parked", "running"]
        assert store.tick() == 1
        assert store.queue("reports").claim().payload == {"kind": AWKWARD}
        run.send("early", 2, key="once")
        run.send("late", 3)
        new.app.drain()
        assert run.result(timeout=0) == [42, AWKWARD, ["parcel 0", "parcel 1"], 1, 3]
        assert new.ran == ["ship 1"]


def test_every_table_and_column_in_the_catalogue_is_copied(bare, command, source, target, clock):
    """A new table fails this until `use_every_feature` fills it, or it is among the exceptions."""
    with closing(Shop(source, clock)) as shop:
        use_every_feature(shop, clock)
    add_worker(source, seen_at=0)
    stored = contents(source)
    assert [table for table, rows in stored.items() if not rows and table not in EXCEPTIONS] == []
    # A column that was left out would be NULL in the target, so none may be NULL throughout the source.
    for table, rows in stored.items():
        for column in rows[0] if rows else ():
            if all(row[column] is None for row in rows):
                source.execute(f"UPDATE {source.table(table)} SET {column} = '1'")

    rows = bare.json(*command)["rows"]

    assert comparable(target) == comparable(source)
    assert rows == {table: copied.total() for table, copied in comparable(target).items() if table != "meta"}


@from_sqlite
@to_postgres
def test_the_engines_differ_only_by_the_exceptions(source, target):
    def names(database):
        opened(database).close()
        tables = catalogue(database)
        return {table if table in EXCEPTIONS else f"{table}.{name}" for table in tables for name in tables[table]}

    assert names(source) ^ names(target) == EXCEPTIONS.keys()


def test_ids_offsets_and_fences_go_on_though_the_highest_were_deleted(bare, command, source, target, tmp_path):
    with opened(source) as store:
        store.queue("q").enqueue_many(range(5))
        store.queue("q").purge("pending")
        store.stream("s").publish_many(range(3))
        store.stream("s").trim_to(3)
        for _ in range(4):
            (lock := store.try_lock("l", 60)).release()

    bare.ok(*command)
    onward = SqliteDatabase(tmp_path / "onward.db")
    bare.ok(*arguments(target, onward))  # a counter that was set, and not yet used, is read too

    for database in (target, onward):
        with opened(database) as store:
            assert store.queue("q").enqueue(0) == 6
            assert store.stream("s").publish(0) == 4
            assert store.try_lock("l", 60).fence > lock.fence


def test_a_target_that_was_used_and_emptied_repeats_none_of_its_ids(bare, command, source, target):
    add_jobs(source, 1)
    add_jobs(target, 3)
    with opened(target) as store:
        store.queue("q").purge("pending")
        store.notify("channel")
    bare.ok(*command)
    with opened(target) as store:
        assert store.queue("q").enqueue(0) == 4


@from_postgres
def test_events_that_have_no_offset_yet_get_theirs(bare, command, source, target):
    with opened(source) as store:
        store.stream("old").publish("a")
        with store.transaction() as tx:
            for stream, payload in [("old", "b"), ("new", "x"), ("old", "c")]:
                store.stream(stream).publish(payload, tx=tx)

    bare.ok(*command)

    assert len(contents(source)["staged_events"]) == 3
    with opened(target) as store:
        assert [(e.offset, e.payload) for e in store.stream("old").read_since(0)] == [(1, "a"), (2, "b"), (3, "c")]
        assert [store.stream(name).publish("next") for name in ("old", "new")] == [4, 2]


def test_as_django_calls_it_with_the_environment_set_and_the_tables_made(bare, source, target, monkeypatch):
    if source.engine == target.engine == "postgres":
        flags = ["--source-schema", source.schema]
    else:
        flags = []
    monkeypatch.setenv("ALKSTORE_URL", target.url)
    monkeypatch.setenv("ALKSTORE_SCHEMA", (source.options | target.options).get("schema", "alkstore"))
    add_jobs(source, 2)
    opened(target).close()
    outcome = bare("copy", source.url, target.url, *flags)
    assert outcome == (0, "Copied 2 jobs, 0 events and 0 other rows.\n", "")
    assert len(contents(target)["jobs"]) == 2


@from_sqlite
@to_sqlite
def test_the_users_tables_are_neither_copied_nor_in_the_way(bare, command, source, target):
    add_jobs(source, 1)
    for database, table in ((source, "orders"), (target, "invoices")):
        database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY AUTOINCREMENT)")
        database.execute(f"INSERT INTO {table} VALUES (9)")
    before = source.path.read_bytes()
    bare.ok(*command)
    assert source.path.read_bytes() == before
    assert target.execute("SELECT name, seq FROM sqlite_sequence WHERE name NOT GLOB '__*'") == [("invoices", 9)]
    assert target.execute("SELECT 1 FROM sqlite_master WHERE name = 'orders'") == []


def exists(database):
    return database.path.exists() if database.engine == "sqlite" else bool(catalogue(database))


def test_a_missing_source_is_not_created_and_nor_is_the_target(bare, command, source, target):
    assert "the source" in bare.error(1, *command)
    assert (exists(source), exists(target)) == (False, False)


def test_a_source_with_a_live_worker_is_refused(bare, command, source, target):
    add_jobs(source, 1)
    add_worker(source, seen_at=2**62)
    assert "the source has live workers (web1:7)" in bare.error(1, *command)
    assert not exists(target)


@pytest.mark.parametrize(("revision", "cure"), [(1, "run `alkstore migrate`"), (99, "upgrade alkstore")])
@pytest.mark.parametrize("side", ["source", "target"])
def test_another_revision_is_refused_and_not_migrated(bare, command, source, target, side, revision, cure):
    add_jobs(source, 1)
    opened(target).close()
    database = {"source": source, "target": target}[side]
    database.execute(f"UPDATE {database.table('meta')} SET revision = {revision}")
    line = bare.error(1, *command)
    assert f"the {side}'s schema is at revision {revision}" in line
    assert cure in line
    assert contents(database)["meta"][0]["revision"] == revision
    assert is_empty(target)


def test_a_target_that_is_not_empty_is_refused(bare, command, source, target):
    add_jobs(source, 1)
    with opened(target) as store, store.transaction() as tx:
        store.stream("s").publish(1, tx=tx)
    before = contents(target)
    assert "the target is not empty (streams: 1, events: 1)" in bare.error(1, *command)
    assert contents(target) == before


def test_the_same_store_is_refused_by_any_name(bare, source, tmp_path):
    opened(source).close()
    if source.engine == "sqlite":
        (alias := tmp_path / "link.db").symlink_to(source.path)
    else:
        alias = with_settings(source.url, work_mem="5MB")
    schema = source.options.get("schema", "unused")
    assert "the same store" in bare.error(2, "copy", source.url, alias, "--schema", schema)


def test_a_column_that_only_one_side_has_is_refused(bare, command, source, target):
    add_jobs(source, 1)
    source.execute(f"ALTER TABLE {source.table('jobs')} ADD COLUMN mine text")
    assert "has the columns jobs.mine" in bare.error(1, *command)
    assert is_empty(target)


def test_a_row_that_does_not_arrive_rolls_everything_back(bare, command, source, target):
    add_jobs(source, 3)
    opened(target).close()
    action = "BEGIN SELECT RAISE(IGNORE); END"
    if target.engine == "postgres":
        function = f"{target.schema}.lose()"
        target.execute(f"CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
        action = f"EXECUTE FUNCTION {function}"
    target.execute(
        f"CREATE TRIGGER lose BEFORE INSERT ON {target.table('jobs')} FOR EACH ROW WHEN (new.id = 2) {action}"
    )

    assert "(jobs: 2, not 3)" in bare.error(1, *command)

    assert is_empty(target)
    with opened(target) as store:
        assert store.queue("q").enqueue(0) == 1


@from_sqlite
@to_postgres
@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("'a' || char(0)", "row of jobs with id 2: its last_error is a blob or has a NUL"),
        ("x'00ff'", "row of jobs with id 2: its last_error is a blob or has a NUL"),
        ("CAST(x'ff' AS text)", "in the source, SQLite failed: Could not decode to UTF-8 column 'last_error'"),
    ],
)
def test_what_only_sqlite_can_hold_is_refused(bare, command, source, target, value, problem):
    add_jobs(source, 3)
    source.execute(f"UPDATE __alkstore_jobs SET last_error = {value} WHERE id = 2")
    assert problem in bare.error(1, *command)
    assert is_empty(target)


@pytest.fixture
def latin1(postgres_server, postgres_admin):
    name = f"latin1_{os.getpid()}"
    postgres_admin.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    address, _, query = postgres_server.partition("?")
    with closing(PostgresDatabase(f"{address.rpartition('/')[0]}/{name}?{query}")) as database:
        yield database
    postgres_admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_latin1_gets_errors_escaped_and_refuses_a_name_that_it_cannot_hold(bare, source, latin1, tmp_path):
    with opened(source) as store:
        queue = store.queue("Müller")
        dead = queue.enqueue("雪", meta={"雪": "雪"})
        queue.claim().fail("Łukasz Müller")
        misfit = queue.enqueue(0, unique_key="雪")
        line = bare.error(1, *arguments(source, latin1))
        assert f"row of jobs with id {misfit}: unique_key '雪'" in line
        assert "LATIN1" in line
        assert is_empty(latin1)
        queue.cancel(misfit)

    bare.ok(*arguments(source, latin1))
    bare.ok(*arguments(latin1, back := SqliteDatabase(tmp_path / "back.db")))

    with opened(back) as store:
        job = store.queue("Müller").get_job(dead)
        assert (job.payload, job.meta, job.last_error) == ("雪", {"雪": "雪"}, r"\u0141ukasz Müller")
        assert store.queue("Müller").history(dead)[0].error == "Łukasz Müller"


def copy_and_meanwhile(source, target, action):
    """`action` runs once, when the copy has begun and has not yet read the jobs."""
    actions = [action]
    engines = [
        find_engine(side.url, check_settings(**side.options, migrate=side is target, pooler=True).unwrap())
        for side in (source, target)
    ]
    return copy_store(*engines, lambda *_: actions and actions.pop()())


def test_it_copies_one_snapshot_and_reports_later_writes(source, target):
    add_jobs(source, BATCH_ROWS + 1)
    expected = comparable(source)

    def write():
        with opened(source) as store:
            store.queue("q").cancel(BATCH_ROWS + 1)
            store.stream("s").publish(1)

    assert copy_and_meanwhile(source, target, write).source_changed
    assert comparable(target) == expected


def test_a_worker_that_starts_meanwhile_stops_the_copy(source, target):
    add_jobs(source, 1)
    with pytest.raises(alkstore.DatabaseError, match="live workers"):
        copy_and_meanwhile(source, target, lambda: add_worker(source, seen_at=2**62))
    assert is_empty(target)


def test_nobody_else_writes_to_the_target_meanwhile(source, target):
    add_jobs(source, 1)
    with opened(target, busy_timeout_s=0.05) as store:

        def write():
            with pytest.raises(alkstore.Busy):
                store.queue("q").pause()

        assert not copy_and_meanwhile(source, target, write).source_changed


@from_postgres
@to_postgres
def test_the_servers_timeouts_do_not_apply(source, target):
    add_jobs(source, 1)
    opened(target).close()
    admin = source.connect(autocommit=True)
    for side in (source, target):
        side.url = with_settings(side.url, idle_in_transaction_session_timeout=200)
    assert copy_and_meanwhile(source, target, lambda: admin.execute("SELECT pg_sleep(0.4)")).counts["jobs"] == 1


def written_bytes(database):
    if database.engine == "sqlite":
        with suppress(FileNotFoundError):
            return os.stat(f"{database.path}-wal").st_size
        return 0
    return database.execute(f"SELECT pg_relation_size('{database.table('jobs')}')")[0][0]


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_copy_leaves_the_target_empty_and_can_be_repeated(
    bare, spawn, command, source, target, sent, code
):
    add_jobs(source, 40_000, "x" * 300)
    opened(target).close()
    process, printed = spawn(*command)
    wait_until(lambda: written_bytes(target) > 2**20)
    process.send_signal(sent)

    assert (process.wait(), printed.read_text()) == (code, "")
    assert is_empty(target)
    assert bare.json(*command)["rows"]["jobs"] == 40_000


@pytest.mark.slow
@from_sqlite
@to_sqlite
def test_a_terminal_gets_a_progress_bar(command, source):
    add_jobs(source, 9)
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    subprocess.run([sys.executable, "-m", "alkstore", *command], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"10/10" in shown.read(2**16)


# A child starts with its parent's peak, so the parent has to be small.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "alkstore", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def peak_mb(source, target):
    command = [sys.executable, "-c", MEASURE, *arguments(source, target)]
    said, peak = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    print(f"{source.engine} to {target.engine}: {said} Peak RSS: {int(peak) / 1e6:.0f} MB")
    return int(peak) / 1e6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "size"), [(1_000_000 if FULL_SIZE else 100_000, 100), (200, 500_000)], ids=["many", "large"]
)
@pytest.mark.parametrize(("source", "target"), [ENGINES, ENGINES[::-1]], indirect=True)
def test_memory_does_not_grow_with_the_store(request, source, target, count, size):
    """ALKSTORE_FULL_SIZE=1 copies 1,000,000 jobs, and -s shows the figures."""
    add_jobs(source, count // 20, "x" * size)
    with place(request, target.engine, "small") as small:
        baseline = peak_mb(source, small)
    add_jobs(source, count - count // 20, "x" * size)
    assert peak_mb(source, target) < min(baseline + 15, 150)
