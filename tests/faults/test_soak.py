"""Four producers and four consumers pass 20,000 jobs while they are killed at random."""

import itertools
import random
import signal
import struct
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import pytest

from tests.support.waiting import wait_until

JOBS = 20_000
PRODUCERS = CONSUMERS = 4
KILLS = 40
SEED = 1729
# Short leases bring a killed consumer's jobs back soon, and no run of bad luck uses up the attempts.
QUEUE = {"visibility_timeout_s": 1, "max_attempts": 1000}
BUSY_TIMEOUT_S = 60
# Enough that a kill often finds a consumer with jobs in hand.
WORK_S = 0.0005


class Hold(NamedTuple):
    job: int
    attempt: int
    order: int
    claimed_at: float
    expires_at: float


HOLD = struct.Struct("qqqdd")
ACK = struct.Struct("qq")


class Abandoned(Exception):
    pass


def produce(parent, address, slot, life, _journals):
    chance = random.Random(SEED + life)
    order_ids = itertools.count(life * 1_000_000)
    with address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        queue = store.queue("soak", **QUEUE)
        while True:
            with suppress(Abandoned), store.transaction() as tx:
                # Read under the row's lock: a killed predecessor's commit may still be on its way.
                [(left,)] = tx.execute(f"UPDATE quotas SET jobs = jobs WHERE slot = {slot} RETURNING jobs")
                if not left:
                    return
                orders = list(itertools.islice(order_ids, min(left, chance.randint(1, 50))))
                queue.enqueue(orders[0], tx=tx)
                tx.execute(f"INSERT INTO orders VALUES {', '.join(f'({order})' for order in orders)}")
                queue.enqueue_many(orders[1:], tx=tx)
                tx.execute(f"UPDATE quotas SET jobs = jobs - {len(orders)} WHERE slot = {slot}")
                if chance.random() < 0.15:
                    raise Abandoned


def consume(parent, address, _slot, life, journals):
    chance = random.Random(SEED + life)
    with (
        address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store,
        # Unbuffered, so that what is written survives SIGKILL.
        (journals / f"{life}.holds").open("wb", buffering=0) as holds,
        (journals / f"{life}.acks").open("wb", buffering=0) as acks,
    ):
        queue = store.queue("soak")
        while not parent.has_spoken():
            one_by_one = chance.random() < 0.3
            # One worker id for all: only a claim's own token may tell the holders apart.
            claims = queue.claim_batch(chance.randint(1, 4 if one_by_one else 50), worker_id="w", timeout=0.1)
            holds.write(b"".join(HOLD.pack(*hold_of(claim.job)) for claim in claims))
            time.sleep(WORK_S * len(claims))
            if one_by_one:
                acked = [claim for claim in claims if claim.ack()]
            else:
                acked = claims if queue.ack_batch(claims) == len(claims) else []
            acks.write(b"".join(ACK.pack(claim.id, claim.attempts) for claim in acked))


def hold_of(job):
    return Hold(job.id, job.attempts, job.payload, job.claimed_at.timestamp(), job.claim_expires_at.timestamp())


def read_records(paths, layout):
    for path in paths:
        data = path.read_bytes()
        yield from layout.iter_unpack(data[: len(data) - len(data) % layout.size])


class Fleet:
    """Processes in slots. Odd slots use the async API."""

    def __init__(self, children, address, journals):
        self._children, self._address, self._journals = children, address, journals
        self._lives = itertools.count(1)
        self.members = {}

    def start(self, role, slot):
        address = self._address.using("async" if slot % 2 else "sync")
        self.members[role, slot] = self._children.start(role, address, slot, next(self._lives), self._journals)

    def running(self):
        for child in self.members.values():
            assert child.alive or child.wait() == 0, child.stderr
        return [key for key, child in self.members.items() if child.alive]

    def kill_and_replace(self, key):
        child = self.members[key]
        assert child.kill() in (-signal.SIGKILL, 0), child.stderr
        self.start(*key)


@pytest.mark.timeout(280)
def test_committed_jobs_are_all_worked_and_never_held_twice(database, sync_address, children, tmp_path):
    started = time.monotonic()
    chance = random.Random(SEED)
    database.execute("CREATE TABLE orders (id BIGINT PRIMARY KEY)")
    database.execute("CREATE TABLE quotas (slot INTEGER PRIMARY KEY, jobs INTEGER)")
    for slot in range(PRODUCERS):
        database.execute(f"INSERT INTO quotas VALUES ({slot}, {JOBS // PRODUCERS})")
    observer = database.connect()

    def produced():
        [(left,)] = observer.execute("SELECT sum(jobs) FROM quotas").fetchall()
        observer.rollback()
        return JOBS - left

    def progress():
        fleet.running()
        return produced() + sum(path.stat().st_size for path in tmp_path.glob("*.holds")) // HOLD.size

    def drained():
        fleet.running()
        return produced() == JOBS and not queue.jobs(limit=1)

    with sync_address.open(busy_timeout_s=BUSY_TIMEOUT_S) as store:
        queue = store.queue("soak")
        fleet = Fleet(children, sync_address, tmp_path)
        for slot in range(PRODUCERS):
            fleet.start(produce, slot)
        for slot in range(CONSUMERS):
            fleet.start(consume, slot)
        # Kills follow progress, not time, so a slow machine gets as many and still finishes.
        for milestone in sorted(chance.sample(range(2 * JOBS), KILLS)):
            wait_until(lambda milestone=milestone: progress() >= milestone, 120, interval=0.02)
            fleet.kill_and_replace(chance.choice(fleet.running()))
        wait_until(drained, 120, interval=0.05)
    for (role, _), child in fleet.members.items():
        if role is consume:
            child.send("stop")
    for child in fleet.members.values():
        child.result()

    histories = defaultdict(list)
    for hold in sorted(map(Hold._make, read_records(tmp_path.glob("*.holds"), HOLD))):
        histories[hold.job].append(hold)
    acks = set(read_records(tmp_path.glob("*.acks"), ACK))
    committed = {order for (order,) in database.execute("SELECT id FROM orders")}
    worked = {hold.order for history in histories.values() for hold in history}
    handovers = [pair for history in histories.values() for pair in itertools.pairwise(history)]

    assert not committed - worked, "committed jobs were lost"
    assert not worked - committed, "rolled-back jobs were worked"
    assert len(committed) == len(histories) == JOBS
    assert handovers, "no kill hit a consumer that held jobs"
    for earlier, later in handovers:
        assert later.attempt > earlier.attempt
        assert later.claimed_at >= earlier.expires_at, "held twice at once"
        assert (earlier.job, earlier.attempt) not in acks, "claimed again after its ack"
    print(f"{JOBS} jobs, {KILLS} kills, {len(handovers)} redeliveries, {time.monotonic() - started:.1f} s")
