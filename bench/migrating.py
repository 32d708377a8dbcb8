"""How long a running 1.0.0 waits while its database is migrated. Run `python -m bench.migrating` with the dev extra.

A producer and a claimer of 1.0.0, each in its own process, time every call. On Postgres, a transaction that has
written to a job stays open for the first seconds of the migration.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import alkstore
from tests.support import released
from tests.support.databases import PostgresDatabase, SqliteDatabase
from tests.support.old_jobs import add_old_jobs
from tests.support.postgres import Cluster

LONG_TRANSACTION_S = 3
CALLS = {"enqueue": "queue.enqueue(1)", "claim and ack": "(claim := queue.claim()) and claim.ack()"}
LOOP = """
import threading, time
queue, waits, errors = store.queue("old"), [], []

def loop():
    while True:
        began = time.monotonic()
        try:
            {call}
        except alkstore.AlkstoreError as error:
            errors.append(repr(error))
        waits.append(time.monotonic() - began)
        time.sleep(0.002)

def report():
    global waits, errors
    seen, waits, errors = (waits, errors), [], []
    return len(seen[0]), max(seen[0]), seen[1]

threading.Thread(target=loop, daemon=True).start()
"""


def measure(database, environment, jobs, payload):
    with ExitStack() as stack:
        callers = {
            name: stack.enter_context(closing(released.ReleasedProcess(environment, database.url, database.options)))
            for name in CALLS
        }
        add_old_jobs(database, jobs, payload)
        if database.engine == "postgres":
            database.execute(f"ANALYZE {database.table('jobs')}")
            long_transaction = stack.enter_context(closing(database.connect()))
            long_transaction.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            long_transaction.execute(f"UPDATE {database.table('jobs')} SET priority = 0 WHERE id = {jobs}")
            threading.Timer(LONG_TRANSACTION_S, long_transaction.commit).start()
        for name, caller in callers.items():
            caller(LOOP.format(call=CALLS[name]))
        options = [f"--{name}={value}" for name, value in database.options.items()]
        command = [sys.executable, "-m", "alkstore", "migrate", "--url", database.url, *options]
        for stage, run in {
            "schema": lambda: alkstore.open(database.url, **database.options).close(),
            "backfill": lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL),
        }.items():
            began = time.monotonic()
            run()
            print(f"{database.engine}, {jobs:,} jobs: the {stage} took {time.monotonic() - began:.1f} s")
            for name, caller in callers.items():
                calls, longest, errors = caller("report()")
                print(
                    f"  {name}: {calls:,} calls, the longest {longest * 1000:.0f} ms, {len(errors)} errors", *errors[:1]
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--bytes", type=int, default=100, help="the size of each job's argument")
    parser.add_argument("--engine", choices=["sqlite", "postgres"])
    arguments = parser.parse_args()
    payload = json.dumps({"task": "send", "kwargs": {"text": "x" * arguments.bytes}}, separators=(",", ":"))
    with tempfile.TemporaryDirectory() as folder:
        environment = released.extract(folder)
        if arguments.engine != "postgres":
            measure(SqliteDatabase(Path(folder, "app.db")), environment, arguments.jobs, payload)
        if arguments.engine != "sqlite":
            with Cluster() as cluster:
                measure(PostgresDatabase(cluster.url), environment, arguments.jobs, payload)


if __name__ == "__main__":
    main()
