"""Two places to copy between, and a store that has every feature in use."""

from contextlib import closing, contextmanager

import alkstore
from tests.support.databases import PostgresDatabase, SqliteDatabase

ENGINES = ("sqlite", "postgres")
AWKWARD = "Zoë \\N \\ \t \r\n \\. '雪' 🎉"


@contextmanager
def place(request, engine, name):
    """Two places on Postgres are two schemas of one database."""
    if engine == "sqlite":
        with closing(SqliteDatabase(request.getfixturevalue("tmp_path") / f"{name}.db")) as database:
            yield database
        return
    admin = request.getfixturevalue("postgres_admin")
    with closing(PostgresDatabase(request.getfixturevalue("postgres_server"))) as database:
        yield database
    admin.execute(f"DROP SCHEMA IF EXISTS {database.schema} CASCADE")


def opened(database, **options):
    return alkstore.open(database.url, **database.options, **options)


def arguments(source, target):
    sides = {"--source-schema": source, "--target-schema": target}
    schemas = [word for flag, side in sides.items() if side.options for word in (flag, side.schema)]
    return ["copy", source.url, target.url, *schemas]


def catalogue(database):
    """Each of alkstore's tables with its columns, as the database itself lists them."""
    if database.engine == "sqlite":
        sql = """SELECT substr(t.name, 12), c.name FROM sqlite_master t, pragma_table_info(t.name) c
            WHERE t.type = 'table' AND t.name GLOB '__alkstore_*'"""
    else:
        sql = f"SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = '{database.schema}'"
    tables = {}
    for table, column in sorted(database.execute(sql)):
        tables.setdefault(table, []).append(column)
    return tables


def contents(database):
    """Each column's name and value, row by row. SQLite's 1 equals Postgres's True."""
    found = {}
    for table, columns in catalogue(database).items():
        rows = database.execute(f"SELECT {', '.join(columns)} FROM {database.table(table)}")
        found[table] = [dict(zip(columns, row, strict=True)) for row in rows]
    return found


def is_empty(database):
    return not any(rows for table, rows in contents(database).items() if table != "meta")


class Shop:
    """The same program, on either store. `ran` is what its handlers did."""

    def __init__(self, database, clock):
        self.app = app = alkstore.App(database.url, clock=clock, **database.options)
        self.ran = ran = []

        @app.task(name="ship")
        def ship(item: int) -> str:
            if item:
                alkstore.current_job().sleep("pack", 600)
            ran.append(f"ship {item}")
            return f"parcel {item}"

        def charge() -> int:
            ran.append("charge")
            return 42

        @app.task(name="fulfil")
        def fulfil() -> list:
            job = alkstore.current_job()
            paid = job.step("charge", charge)
            note = job.receive("note")
            job.progress({"paid": paid})
            parcels = job.join("shipped", job.spawn("ship", ship, [{"item": 0}, {"item": 1}]))
            return [paid, note, parcels, job.receive("early"), job.receive("late")]

        @app.task(name="fail", max_attempts=2, retry_delays=[0])
        def fail() -> None:
            raise ValueError(AWKWARD)

        self.fulfil, self.fail = fulfil, fail

    def close(self):
        self.app.close()


def use_every_feature(shop, clock):
    """Returns the id of the workflow's run, which is halfway."""
    store, run = shop.app.store, shop.fulfil.enqueue()
    run.send("note", AWKWARD)
    run.send("early", 1, key="once")
    shop.fail.using(meta={"who": AWKWARD}).enqueue()
    shop.app.run_worker(burst=True)

    done = store.queue("done", done_retention_s=10**6)
    done.enqueue({"text": AWKWARD, "unstorable": "\0\ud800", "large": 2**70})
    done.claim().ack([AWKWARD])

    keyed = store.queue("keyed", visibility_timeout_s=60)
    keyed.enqueue("halts", order_key="halted")
    keyed.claim().fail(AWKWARD)
    keyed.enqueue("halted", order_key="halted")
    keyed.enqueue_many(["running", "parked"], concurrency_key="tenant")
    keyed.claim(worker_id="Zoë")
    keyed.enqueue_many(["first", "second"], order_key="ordered", skip_if_dead=True)
    keyed.enqueue("unique", unique_key=AWKWARD, priority=-5, expires=10**6)
    keyed.enqueue("debounced", debounce_key="typing", delay=30, max_delay=90)

    fair = store.queue("fair")
    for tenant in "ab":
        fair.enqueue_many([f"{tenant}1", f"{tenant}2"], fair_key=tenant, fair_weight=1)
    fair.claim().ack()

    cancelled = store.queue("cancelled")
    held = cancelled.enqueue("holds its slot", concurrency_key="tenant")
    cancelled.claim()
    cancelled.cancel(held)

    store.queue("paused").pause()
    throttled = store.queue("throttled")
    throttled.throttle(1, 10**5)
    throttled.enqueue_many([1, 2])
    throttled.claim().ack()
    store.rate_delay("api", 1, 10**5)
    store.outbox("mail").enqueue("hello")
    store.schedule("hourly", "@every 1h", "reports", {"kind": AWKWARD}, unique_key="report")
    store.schedule("off", "0 3 * * *", "reports", tz="Europe/Berlin")
    store.pause_schedule("off")

    orders = store.stream("orders")
    orders.publish_many([1, 2, 3], key=AWKWARD)
    orders.save_offset("totals", 2)
    orders.trim_to(1)
    store.stream("trimmed").publish(1)
    store.stream("trimmed").trim_to(1)
    store.try_lock("held", 60)
    store.notify("channel")
    clock.advance(1)
    return run.id
