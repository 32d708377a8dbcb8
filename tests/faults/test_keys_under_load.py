"""Order, fair and debounce keys across real processes. ALKSTORE_FULL_SIZE=1 runs them at full size."""

import itertools
import json
import os
import random
import signal
import time
from collections import defaultdict
from contextlib import nullcontext, suppress
from typing import NamedTuple

import pytest

from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import wait_until

FULL_SIZE = os.environ.get("ALKSTORE_FULL_SIZE") == "1"
ORDERED_JOBS, ORDER_KEYS, KILLS = (20_000, 200, 40) if FULL_SIZE else (1000, 20, 10)
BACKLOG = 100_000 if FULL_SIZE else 2000
DEBOUNCE_KEYS = 1000 if FULL_SIZE else 60
SEED = 1729
# Short leases bring a killed worker's jobs back soon, and no run of bad luck uses up the attempts.
QUEUE = {"visibility_timeout_s": 1, "max_attempts": 1000, "retry_delays": [0.01], "done_retention_s": 3600}
OPEN = {"busy_timeout_s": 60, "synchronous": "normal"}
WORK_S = 0.002

pytestmark = pytest.mark.timeout(280)


class Run(NamedTuple):
    """An attempt, as its worker saw it. It has no end if the worker was killed."""

    job: int
    attempt: int
    key: str
    payload: dict
    lease_end: float
    start: float
    end: float = float("inf")
    succeeded: bool = False


class Edit(NamedTuple):
    key: str
    name: str
    start: float
    end: float


class Abandoned(Exception):
    pass


def work(parent, address, journals, life):
    chance = random.Random(SEED + life)
    # The journal is unbuffered, so that what is written survives SIGKILL.
    with address.open(**OPEN) as store, (journals / f"{life}.runs").open("wb", buffering=0) as journal:
        queue = store.queue("q")
        while not parent.has_spoken():
            claims = queue.claim_batch(chance.randint(1, 5), timeout=0.1)
            runs = [started(claim.job) for claim in claims]
            journal.write("".join(f"{json.dumps(run)}\n" for run in runs).encode())
            for claim, run in zip(claims, runs, strict=True):
                time.sleep(WORK_S)
                fails = run.attempt == 1 and run.payload.get("fails once")
                journal.write(f"{json.dumps(run._replace(end=time.time(), succeeded=not fails))}\n".encode())
                claim.retry("the first attempt fails") if fails else claim.ack()


def started(job):
    key = job.order_key or job.debounce_key
    return Run(job.id, job.attempts, key, job.payload, job.claim_expires_at.timestamp(), time.time())


def runs_by_key(journals):
    """Each key's attempts, in the order in which they ought to have run."""
    lines = (line for path in journals.glob("*.runs") for line in path.read_text().split("\n")[:-1])
    latest = {(run.job, run.attempt): run for run in (Run(*json.loads(line)) for line in lines)}
    by_key = defaultdict(list)
    for _, run in sorted(latest.items()):
        by_key[run.key].append(run)
    return by_key


def assert_one_at_a_time(runs):
    for earlier, later in itertools.pairwise(runs):
        if earlier.job == later.job:
            assert later.start >= min(earlier.end, earlier.lease_end), "a job ran twice at once"
        else:
            assert earlier.succeeded, "a job started although the one before it had not succeeded"
            assert later.start >= earlier.end, "a job started before the one before it had finished"


class Workers:
    """Every other one uses the async API."""

    def __init__(self, children, address, journals, count, work=work):
        self._children, self._address, self._journals, self._work = children, address, journals, work
        self._lives = itertools.count()
        self._members = [self._start() for _ in range(count)]

    def _start(self):
        life = next(self._lives)
        return self._children.start(
            self._work, self._address.using("async" if life % 2 else "sync"), self._journals, life
        )

    def wait_until(self, condition):
        def check():
            for member in self._members:
                assert member.alive, member.stderr
            return condition()

        wait_until(check, 120, interval=0.02)

    def replace_one(self, chance):
        victim = self._members.pop(chance.randrange(len(self._members)))
        assert victim.kill() == -signal.SIGKILL, victim.stderr
        self._members.append(self._start())

    def stop(self):
        for member in self._members:
            member.send("stop")
        for member in self._members:
            member.result()


def is_drained(queue):
    stats = queue.stats()
    return not stats.ready + stats.scheduled + stats.processing


def test_each_keys_jobs_run_alone_and_in_order_while_workers_are_killed(sync_address, children, tmp_path):
    chance, enqueued = random.Random(SEED), defaultdict(list)
    with sync_address.open(**OPEN) as store:
        queue = store.queue("q", **QUEUE)
        workers = Workers(children, sync_address, tmp_path, 8)
        # Enqueues and kills follow progress, not time, so a slow machine gets as many and still finishes.
        step = ORDERED_JOBS // KILLS
        for milestone in range(0, ORDERED_JOBS, step):
            with store.transaction() as tx:
                for _ in range(step):
                    key, payload = f"key {chance.randrange(ORDER_KEYS)}", {"fails once": chance.random() < 0.1}
                    enqueued[key].append(queue.enqueue(payload, order_key=key, priority=chance.randrange(3), tx=tx))
            target = milestone + chance.randrange(step // 2)
            workers.wait_until(lambda target=target: queue.stats().done > target)
            workers.replace_one(chance)
        workers.wait_until(lambda: is_drained(queue))
        workers.stop()
        assert queue.stats().done == ORDERED_JOBS

    by_key = runs_by_key(tmp_path)
    for key, ids in enqueued.items():
        assert list(dict.fromkeys(run.job for run in by_key[key] if run.succeeded)) == ids
        assert_one_at_a_time(by_key[key])
    failed = sum(not run.succeeded for runs in by_key.values() for run in runs)
    assert failed > ORDERED_JOBS // 20


def claim_ten_at_the_gate(parent, address):
    with address.open(**OPEN) as store:
        queue = store.queue("q")
        for _ in range(3):  # so that the new tenant arrives in the middle of a lap
            queue.claim().ack()
        wait_at_gate(parent)
        return [queue.claim().job.fair_key for _ in range(10)]


@pytest.mark.parametrize("newcomer", ["a sorts first", "z sorts last"])
def test_a_new_tenant_is_among_the_next_ten_claims(sync_address, children, newcomer):
    with sync_address.open(**OPEN) as store:
        queue = store.queue("q")
        for tenant in range(4):
            queue.enqueue_many(range(BACKLOG), fair_key=f"tenant {tenant}")
        claimer = children.start(claim_ten_at_the_gate, sync_address)
        claimer.receive()
        queue.enqueue(0, fair_key=newcomer)
        claimer.send()
        assert newcomer in claimer.result()


def edit(parent, address, number, uses_tx):
    """All editors go through the keys in the same order, so that they meet. Returns the edits that were committed."""
    chance, edits = random.Random(SEED + number), []
    with address.open(**OPEN) as store:
        queue = store.queue("q", **QUEUE)
        for key in range(DEBOUNCE_KEYS):
            if key % 5 == 0:
                wait_at_gate(parent)
            for version in range(3):
                name, start = f"{number}.{version}", time.time()
                with suppress(Abandoned):
                    with store.transaction() if uses_tx else nullcontext() as tx:
                        queue.enqueue({"name": name}, debounce_key=str(key), delay=chance.choice([0, 0.005]), tx=tx)
                        if uses_tx and chance.random() < 0.2:
                            raise Abandoned
                    edits.append(Edit(str(key), name, start, time.time()))
                time.sleep(chance.random() * WORK_S)
    return edits


@pytest.mark.parametrize("uses_tx", [(False,) * 4, (True,) * 4, (True, False) * 2], ids=["no tx", "tx", "mixed"])
def test_the_last_committed_edit_of_each_debounce_key_runs(sync_address, children, tmp_path, uses_tx):
    with sync_address.open(**OPEN) as store:
        workers = Workers(children, sync_address, tmp_path, 3)
        editors = [children.start(edit, sync_address, number, each) for number, each in enumerate(uses_tx)]
        for _ in range(0, DEBOUNCE_KEYS, 5):
            release_together(editors)
        edits = defaultdict(list)
        for each in itertools.chain.from_iterable(editor.result() for editor in editors):
            edits[each.key].append(each)
        workers.wait_until(lambda: is_drained(store.queue("q")))
        workers.stop()

    by_key = runs_by_key(tmp_path)
    assert by_key.keys() == edits.keys()
    for key, runs in by_key.items():
        # A job that commits late may run after one with a higher id, so the jobs are put in the order of their starts.
        last_start = {run.job: run.start for run in runs}
        runs.sort(key=lambda run: last_start[run.job])
        assert_one_at_a_time(runs)
        assert {run.payload["name"] for run in runs} <= {each.name for each in edits[key]}, "a rolled-back edit ran"
        # Of edits that overlap in time, any may count as the last.
        latest_start = max(each.start for each in edits[key])
        assert runs[-1].payload["name"] in {each.name for each in edits[key] if each.end >= latest_start}
    assert sum(map(len, by_key.values())) < sum(map(len, edits.values())), "no edit was absorbed"
