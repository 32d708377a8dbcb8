"""Flow control under contention between real processes. Run with `-s` for the timings."""

import itertools
import os
import random
import signal
import sqlite3
import struct
import time
from collections import defaultdict
from contextlib import closing, suppress
from datetime import timedelta

import psycopg
import pytest

from alkstore_adapters.common.execution import ALREADY_ATOMIC, program
from alkstore_adapters.postgres.connection.address import Address
from alkstore_adapters.postgres.connection.factory import ConnectionFactory
from alkstore_app.services.jobs.claim import try_claim
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.limits.concurrency import PARK_BATCH
from alkstore_domain.polling import PollBackoff
from alkstore_domain.ports.runner import drive
from alkstore_domain.store.settings import check_settings
from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import start_waiting, wait_until

SEED = 1729
BUSY_TIMEOUT_S = 60
# Job, process, and an instant: first the start of the work, with its deadline, and then its end, with 0.
RECORD = struct.Struct("qqdd")


class Abandoned(Exception):
    pass


def start_all(children, function, address, count, *args):
    """Odd processes use the async API."""
    return [children.start(function, address.using("async" if n % 2 else "sync"), n, *args) for n in range(count)]


def hold_keys(parent, address, life, journal_path):
    chance = random.Random(SEED + life)
    # Unbuffered, so that what is written survives SIGKILL.
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store, journal_path.open("ab", buffering=0) as journal:
        queue = store.queue("keyed")
        wait_at_gate(parent)
        while not parent.has_spoken():
            claims = queue.claim_batch(chance.randint(1, 4), timeout=0.1)
            # Not `claimed_at`, which is read before the key's lock, while the last holder may still be at work.
            for claim in claims:
                journal.write(RECORD.pack(claim.id, life, time.time(), claim.job.claim_expires_at.timestamp()))
            for claim in claims:
                time.sleep(chance.uniform(0, 0.01))
                if claim.payload == "fatal" and claim.attempts == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
                journal.write(RECORD.pack(claim.id, life, time.time(), 0))
                if chance.random() < 0.1:
                    claim.retry("again", delay=0)
                else:
                    claim.ack()


def spans_in(journal_path):
    """Each hold's job, start and end. One whose holder was killed lasts until its deadline."""
    spans, latest = [], {}
    for job_id, life, instant, deadline in RECORD.iter_unpack(journal_path.read_bytes()):
        if deadline:
            spans.append([job_id, instant, deadline])
            latest[job_id, life] = spans[-1]
        else:
            latest[job_id, life][2] = min(instant, latest[job_id, life][2])
    return spans


def test_no_limit_is_exceeded_and_every_job_finishes_while_holders_are_killed(sync_address, children, tmp_path):
    chance, journal = random.Random(SEED), tmp_path / "journal"
    limits = {f"key {n}": 3 if n % 2 else 1 for n in range(12)}
    with sync_address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        queue = store.queue("keyed", visibility_timeout_s=0.5, max_attempts=1000, done_retention_s=3600)
        # Besides the kills from outside, some jobs kill their holder: those are sure to die with a slot.
        work = ["fatal"] * 3 + ["plain"] * 397
        chance.shuffle(work)
        key_of = {}
        with store.transaction() as tx:
            for payload in work:
                key = chance.choice(list(limits))
                key_of[queue.enqueue(payload, concurrency_key=key, concurrency_limit=limits[key], tx=tx)] = key
        workers, lives = start_all(children, hold_keys, sync_address, 8, journal), itertools.count(8)
        release_together(workers)

        def done():
            for slot, worker in enumerate(workers):
                if not worker.alive:
                    assert worker.wait() == -signal.SIGKILL, worker.stderr
                    workers[slot] = children.start(hold_keys, sync_address, next(lives), journal)
                    release_together([workers[slot]])
            return queue.stats().done

        for milestone in sorted(chance.sample(range(len(work)), 5)):
            wait_until(lambda milestone=milestone: done() >= milestone, 60, interval=0.02)
            chance.choice(workers).kill()
        wait_until(lambda: done() == len(work), 60, interval=0.02)

    spans, changes = spans_in(journal), defaultdict(list)
    for job_id, start, end in spans:
        if start < end:  # or else it had lapsed on arrival
            changes[key_of[job_id]] += [(start, 1), (end, -1)]
    peaks = {key: max(itertools.accumulate(step for _, step in sorted(steps))) for key, steps in changes.items()}
    assert {job_id for job_id, _, _ in spans} == key_of.keys()
    assert not {key: peak for key, peak in peaks.items() if peak > limits[key]}
    assert max(peaks.values()) > 1
    print(f"{len(work)} jobs, {len(spans)} holds, {next(lives) - 8} kills, peaks {sorted(peaks.values())}")


def claim_once(parent, address):
    with address.open() as store:
        started = time.perf_counter()
        return store.queue("crowded").claim().payload, time.perf_counter() - started


def claims_per_second(queue, count=200):
    queue.enqueue_many(["free"] * count)
    started = time.perf_counter()
    for _ in range(count):
        claim = queue.claim()
        assert claim.payload == "free"
        assert claim.ack()
    return count / (time.perf_counter() - started)


def claim_reading_few_rows(database, store):
    claim = try_claim(store._ports, ClaimRequest("crowded", 1, "w", 1), expect_work=True)
    if database.engine == "sqlite":
        steps = []
        with closing(sqlite3.connect(database.path)) as connection:
            connection.set_progress_handler(lambda: steps.append(1), 1)
            (job,) = drive(program(claim, "?", ALREADY_ATOMIC, set()), executor(connection.cursor()))
            connection.commit()
        assert len(steps) < 5000
        return job
    connector = ConnectionFactory(Address(database.url), check_settings().unwrap())
    with closing(connector.connect()) as connection, connection.transaction():
        (job,) = drive(program(claim, "$n", ALREADY_ATOMIC, set()), executor(psycopg.RawCursor(connection)))
        ((rows,),) = connection.execute(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
            " WHERE schemaname = %s AND relname = 'jobs'",
            [database.schema],
        )
    assert 0 < rows < 100
    return job


def executor(cursor):
    def execute(request):
        cursor.execute(*request)
        return cursor.fetchall() if cursor.description else cursor.rowcount

    return execute


def test_100_000_jobs_waiting_on_one_key_hold_up_no_other(database, sync_address, children):
    crowd = 100_000
    with sync_address.open() as store:
        queue = store.queue("crowded")
        usual = claims_per_second(queue)
        first, second, *_ = queue.enqueue_many(["crowd"] * (crowd + 1), concurrency_key="busy")
        holder = queue.claim()
        timings = []
        for n in range(crowd // PARK_BATCH):
            queue.enqueue("other", concurrency_key=f"other {n}")
            payload, took = children.run(claim_once, sync_address)
            assert payload == "other"
            timings.append(f"{took:.2f}")
        assert database.execute(f"SELECT count(*) FROM {database.table('jobs')} WHERE phase = 'parked'") == [(crowd,)]
        later = f"{claims_per_second(queue):.0f} jobs/s"

        other = queue.enqueue("other", concurrency_key="one more")
        assert claim_reading_few_rows(database, store).id == other
        assert (holder.id, holder.ack()) == (first, True)
        assert claim_reading_few_rows(database, store).id == second
        if database.engine == "postgres":
            # Until maintenance vacuums, claims step over the index entries that parking left dead.
            vacuums = "SELECT vacuum_count + autovacuum_count FROM pg_stat_user_tables WHERE relid = %s::regclass"
            wait_until(lambda: store.maintain() == 0 and database.execute(vacuums, [database.table("jobs")]) != [(0,)])
            later += f" ({claims_per_second(queue):.0f} after maintenance)"
    print(f"the first claims took {', '.join(timings)} s; then {later}, against {usual:.0f} with no crowd")


def enqueue_keys(parent, address, n):
    chance, job_ids = random.Random(SEED + n), {}
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        queue = store.queue("unique")
        wait_at_gate(parent)
        # All in one order, which makes them collide, and keeps their transactions from deadlocking.
        for start in range(0, 100, 4):
            keys = [f"key {key}" for key in range(start, start + 4)]
            if chance.random() < 0.5:
                job_ids |= {key: queue.enqueue(key, unique_key=key) for key in keys}
                continue
            if chance.random() < 0.3:
                with suppress(Abandoned), store.transaction() as tx:
                    queue.enqueue("rolled back", unique_key=keys[0], tx=tx)
                    raise Abandoned
            with store.transaction() as tx:
                job_ids |= {key: queue.enqueue(key, unique_key=key, tx=tx) for key in keys}
    return job_ids


def test_eight_processes_enqueue_the_same_keys_and_all_get_the_same_jobs(sync_address, children):
    with sync_address.open() as store:
        producers = start_all(children, enqueue_keys, sync_address, 8)
        release_together(producers)
        answers = [producer.result() for producer in producers]
        jobs = store.queue("unique").jobs(limit=1000)
    assert len(jobs) == 100
    assert answers == [{job.payload: job.id for job in jobs}] * 8


def work_throttled(parent, address, _n):
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        queue = store.queue("throttled")
        wait_at_gate(parent)
        while not parent.has_spoken():
            queue.ack_batch(queue.claim_batch(3, timeout=0.2))


def test_four_workers_never_exceed_a_throttle(sync_address, children):
    count, interval = 100, timedelta(seconds=1) / 50
    with sync_address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        queue = store.queue("throttled", done_retention_s=3600)
        queue.throttle(50, 1)
        workers = start_all(children, work_throttled, sync_address, 4)
        queue.enqueue_many(range(count))
        release_together(workers)
        wait_until(lambda: queue.stats().done == count, interval=0.2)
        starts = sorted(job.claimed_at for job in queue.jobs(state="done", limit=count))
    for worker in workers:
        worker.send("stop")
    for worker in workers:
        worker.result()
    # With a burst of 1, the bound holds in every window if it holds between neighbours.
    assert min(later - earlier for earlier, later in itertools.pairwise(starts)) >= interval
    print(f"reached {(count - 1) * interval / (starts[-1] - starts[0]):.1%} of 50 claims a second")


def take_slots(parent, address, _n):
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        wait_at_gate(parent)
        return sum(store.rate_delay(f"rate {n // 3}", 1, 3600, burst=5) == 0 for n in range(60))


def test_processes_that_race_for_new_rates_share_one_burst_of_each(sync_address, children):
    takers = start_all(children, take_slots, sync_address, 4)
    release_together(takers)
    assert sum(taker.result() for taker in takers) == 20 * 5


def obstruct(parent, address, obstacle):
    with address.open() as store:
        queue = store.queue("jobs", visibility_timeout_s=3600)
        if obstacle == "throttle":
            queue.throttle(1, 3600)
        queue.enqueue_many(["first", "second"], concurrency_key="k" if "key" in obstacle else None)
        holder = queue.claim()
        if obstacle == "pause":
            queue.pause()
        if obstacle == "cancelled key":
            queue.cancel(holder.id)
        wait_at_gate(parent)
        {"pause": queue.resume, "throttle": queue.unthrottle}.get(obstacle, holder.ack)()


@pytest.mark.parametrize("obstacle", ["pause", "throttle", "key", "cancelled key"])
def test_a_waiter_is_woken_by_the_commit_that_lets_it_through(
    live_store, sync_address, children, monkeypatch, obstacle
):
    # The safety poll would hide a missed wake.
    monkeypatch.setattr(PollBackoff, "next", lambda backoff, due_in_s: (0.002 if due_in_s == 0 else 3600, backoff))
    operator = children.start(obstruct, sync_address, obstacle)
    operator.receive()
    waiter = start_waiting(live_store.queue("jobs").claim, timeout=None)
    operator.send()
    assert waiter.result().payload == "second"
    operator.result()
