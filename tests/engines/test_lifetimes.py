"""Stores that are dropped, closed or forked while something else still has a hold on the database."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import alkstore
from tests.support.waiting import wait_until

FORK_BESIDE = """
import os, sqlite3, sys, alkstore
path, neighbour = sys.argv[1:]
store = alkstore.open(path, synchronous="normal")
if neighbour == "a dropped store":
    alkstore.open(path).queue("q").stats()
else:
    own = sqlite3.connect(path)
    own.execute("SELECT * FROM sqlite_master").fetchall()
(started, start), (parent_gone, _alive) = os.pipe(), os.pipe()
if os.fork():
    os.read(started, 1)
    store.close()
    if neighbour != "a dropped store":
        own.close()
    os._exit(0)
os.close(_alive)
store.queue("q").enqueue(0)
os.write(start, b"!")
os.read(parent_gone, 1)
store.queue("q").enqueue_many(range(100))
os._exit(0)
"""


@pytest.mark.parametrize("neighbour", ["a dropped store", "the user's idle connection"])
def test_a_child_loses_nothing_when_its_parent_exits(sqlite_database, neighbour):
    # Capturing the output waits for the child too, since it holds the pipes.
    command = [sys.executable, "-c", FORK_BESIDE, sqlite_database.url, neighbour]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    with alkstore.open(sqlite_database.url) as store:
        assert store.queue("q").stats().ready == 101


def test_a_dropped_store_lets_go_of_its_thread(database):
    before = set(threading.enumerate())
    store = alkstore.open(database.url, **database.options)
    store.listen("c").close()
    (thread,) = set(threading.enumerate()) - before
    del store
    gc.collect()
    wait_until(lambda: not thread.is_alive())


def test_a_call_that_waited_for_a_connection_writes_nothing_after_close(database):
    store = alkstore.open(database.url, pool_size=1, **database.options)
    with ThreadPoolExecutor(1) as pool:
        transaction = store.transaction().__enter__()
        waiting = pool.submit(store.queue("q").enqueue, 1)
        wait_until(waiting.running)
        store.close()
        with pytest.raises(alkstore.Closed):
            transaction.__exit__(None, None, None)
        assert isinstance(waiting.exception(), alkstore.Closed)
    assert database.execute(f"SELECT count(*) FROM {database.table('jobs')}") == [(0,)]


def test_a_transaction_that_ends_under_a_running_statement_rolls_back_and_raises(database):
    async def leave_early(store, stragglers):
        async with store.transaction() as tx:
            await store.queue("q").enqueue(1, tx=tx)
            stragglers.append(asyncio.create_task(tx.execute("SELECT * FROM absent")))
            await asyncio.sleep(0)

    async def main():
        stragglers = []
        async with await alkstore.aopen(database.url, **database.options) as store:
            with pytest.raises(alkstore.DatabaseError, match="rolled back"):
                await leave_early(store, stragglers)
            await asyncio.gather(*stragglers, return_exceptions=True)
            assert await store.queues() == {}

    asyncio.run(main())


def test_a_writer_that_comes_as_the_turn_changes_hands_still_gives_up(database):
    async def hold(store, until):
        async with store.transaction():
            await until.wait()

    async def main():
        async with await alkstore.aopen(database.url, busy_timeout_s=0.5, pool_size=1, **database.options) as store:
            done = asyncio.Event()
            async with store.transaction():
                holder = asyncio.create_task(hold(store, done))
                await asyncio.sleep(0)
            with pytest.raises(alkstore.Busy):
                await store.queue("q").enqueue(1)
            done.set()
            await holder

    asyncio.run(main())


def test_a_due_job_is_claimed_from_behind_thousands_that_expired(store, clock):
    queue = store.queue("q")
    queue.enqueue_many(range(2500), delay=1, expires=2)
    wanted = queue.enqueue("wanted", delay=3)
    clock.advance(3)
    assert queue.claim().id == wanted


LEAVE_IN_CHILD = """
import json, os, sys, alkstore
with alkstore.open(sys.argv[1], **json.loads(sys.argv[2])) as store:
    with store.lock("l"):
        if child := os.fork():
            os.waitpid(child, 0)
            assert store.try_lock("l", 1) is None
"""


def test_a_child_that_leaves_its_parents_lock_block_frees_nothing(database):
    command = [sys.executable, "-c", LEAVE_IN_CHILD, database.url, json.dumps(database.options)]
    assert subprocess.run(command, check=False, timeout=60).returncode == 0


def test_background_renewal_never_shortens_a_lock(store, clock, database):
    def expiry(name):
        return database.execute(f"SELECT expires_at FROM {database.table('locks')} WHERE name = '{name}'")

    with store.lock("long", ttl=0.03) as lock, store.lock("witness", ttl=0.03):
        lock.renew(3600)
        extended = expiry("long")
        for _ in range(3):
            before = expiry("witness")
            clock.advance(0.01)
            wait_until(lambda before=before: expiry("witness") != before)
        assert expiry("long") == extended
