"""Many jobs: exactly-once effects while workers are killed, and memory that stays flat."""

import random
import sys
import time

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call
from tests.support.waiting import wait_until

ORDERS = 5_000
WORKERS = 3
KILLS = 15
# A kill from outside seldom lands between an ack and its commit, so some tasks kill their own worker there.
KILLS_BEFORE_COMMIT = 6
SEED = 1729
ROUND = 20_000


def is_drained(queue):
    stats = queue.stats()  # one snapshot: between two, a job that is taken back would be in neither
    return stats.ready + stats.scheduled + stats.processing == 0


@pytest.mark.timeout(280)
def test_tasks_that_ack_in_their_transaction_write_exactly_once_while_workers_are_killed(rig, database):
    started = time.monotonic()
    chance = random.Random(SEED)
    database.execute("CREATE TABLE orders (id INTEGER)")  # no key, which would hide a second write
    fatal = chance.sample(range(ORDERS), KILLS_BEFORE_COMMIT)
    calls = [call(chance.choice(["sync_order", "async_order"]), key=key, fatal=key in fatal) for key in range(ORDERS)]
    rig.enqueue_many(calls, max_attempts=1000)

    def start():
        return rig.start("--concurrency", 4, "--log-level", "warning", busy_timeout_s=60)

    def written():
        assert all(worker.alive for worker in workers)
        return database.execute("SELECT count(*) FROM orders")[0][0]

    workers = [start() for _ in range(WORKERS)]
    # Kills follow progress, not time, so a slow machine gets as many and still finishes.
    for milestone in sorted(chance.sample(range(1, ORDERS), KILLS)):
        wait_until(lambda milestone=milestone: written() >= milestone, 120, interval=0.02)
        slot = chance.randrange(WORKERS)
        workers[slot].kill()
        workers[slot] = start()
    wait_until(lambda: is_drained(rig.queue), 120, interval=0.05)

    assert [key for (key,) in database.execute("SELECT id FROM orders ORDER BY id")] == list(range(ORDERS))
    done = []
    while page := rig.queue.jobs(state="done", after=done[-1].id if done else 0, limit=1000):
        done += page
    assert [job.result for job in done] == list(range(ORDERS))
    redelivered = sum(job.attempts > 1 for job in done)
    assert redelivered, "no kill hit a worker that held jobs"
    undone = len(rig.journal.notes("acked")) - ORDERS
    assert undone >= KILLS_BEFORE_COMMIT
    kills, elapsed = KILLS + KILLS_BEFORE_COMMIT, time.monotonic() - started
    print(f"{ORDERS} rows, {kills} kills, {redelivered} redelivered, {undone} acks rolled back, {elapsed:.1f} s")


@pytest.mark.timeout(280)
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_from_the_20_000th_job_to_the_200_000th(rig):
    rig.start("--concurrency", 200, "--log-level", "warning", busy_timeout_s=60)
    calls = [call("async_nothing" if number % 10 else "sync_nothing") for number in range(ROUND)]

    def measure_after(rounds):
        for _ in range(rounds):
            rig.enqueue_many(calls, done_retention_s=0, **NEVER_LAPSES)
            wait_until(lambda: is_drained(rig.queue), 120, interval=0.1)
        return rig.settled(rig.enqueue(call("measure_memory"), **NEVER_LAPSES)).result

    early, late = measure_after(1), measure_after(9)

    print(f"RSS {early['rss'] / 1e6:.1f} to {late['rss'] / 1e6:.1f} MB, blocks {early['blocks']} to {late['blocks']}")
    assert rig.queue.stats().dead == 0
    assert late["pid"] == early["pid"]
    # One object leaked by each job would be 180,000 blocks, and 50 bytes would be 9 MB.
    assert late["blocks"] - early["blocks"] < 5_000
    assert late["rss"] - early["rss"] < 8e6
