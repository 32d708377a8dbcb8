"""Several schedulers with no leader, killed and frozen at random."""

import itertools
import random
import signal
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import wait_until

SEED = 7331
APIS = ("sync", "async")
BUSY_TIMEOUT_S = 60
SCHEDULERS = 5
ROUNDS = 50
START = datetime(2040, 1, 2, 3, 4, 5, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


@dataclass(frozen=True)
class SharedClock:
    """A manual clock that every process reads from one file."""

    path: Path

    def now(self):
        return datetime.fromisoformat(self.path.read_text())

    def set(self, instant):
        temporary = self.path.with_suffix(".temporary")
        temporary.write_text(instant.isoformat())
        temporary.replace(self.path)


def run_scheduler(parent, address, clock, eager):
    with address.open(clock=clock, busy_timeout_s=BUSY_TIMEOUT_S) as store:
        parent.send()
        # An eager one is nearly always inside a tick, which is where a kill or a freeze can do harm.
        while eager and not parent.has_spoken():
            store.tick()
            time.sleep(0.001)
        store.run_schedules(stop=SimpleNamespace(is_set=parent.has_spoken))


def tick_once(parent, address, clock):
    with address.open(clock=clock, busy_timeout_s=BUSY_TIMEOUT_S) as store:
        wait_at_gate(parent)
        return store.tick()


def boundaries(queue):
    return [job.scheduled_for for job in queue.jobs(limit=100_000)]


def test_schedulers_that_are_killed_and_frozen_fire_each_boundary_once(sync_address, children, tmp_path):
    chance = random.Random(SEED)
    clock = SharedClock(tmp_path / "clock")
    clock.set(START)
    lives = itertools.count()
    minutes = kills = 0

    def start_scheduler():
        life = next(lives)
        child = children.start(run_scheduler, sync_address.using(APIS[life % 2]), clock, life % 3 > 0)
        child.receive()
        return child

    def caught_up():
        for child in schedulers:
            assert child.alive, child.stderr
        return all(schedule.next_fire_at > clock.now() for schedule in store.schedules())

    with sync_address.open(clock=clock, busy_timeout_s=BUSY_TIMEOUT_S) as store:
        store.schedule("interval", "@every 1m", "interval")
        store.schedule("cron", "* * * * *", "cron")
        schedulers = [start_scheduler() for _ in range(SCHEDULERS)]
        for _ in range(ROUNDS):
            minutes += chance.randint(1, 40)  # Under the catch-up limit, so no boundary may be dropped.
            clock.set(START + minutes * MINUTE)
            time.sleep(chance.random() * 0.004)
            slot = chance.randrange(SCHEDULERS)
            if chance.random() < 0.4:
                assert schedulers[slot].kill() == -signal.SIGKILL, schedulers[slot].stderr
                schedulers[slot] = start_scheduler()
                kills += 1
            else:
                schedulers[slot].freeze()
                time.sleep(0.03)  # Short: on SQLite it may hold the only write lock.
                schedulers[slot].thaw()
            wait_until(caught_up)
        for child in schedulers:
            child.send("stop")
        for child in schedulers:
            child.result()

        expected = [START + k * MINUTE for k in range(1, minutes + 1)]
        assert boundaries(store.queue("interval")) == expected
        assert boundaries(store.queue("cron")) == [instant.replace(second=0) for instant in expected]
    print(f"{2 * minutes} boundaries, {kills} kills, {ROUNDS - kills} freezes")


def test_after_1000_missed_periods_the_latest_64_fire_and_the_phase_is_kept(sync_address, children, tmp_path):
    clock = SharedClock(tmp_path / "clock")
    clock.set(START)
    with sync_address.open(clock=clock) as store:
        store.schedule("interval", "@every 1m", "interval")
        clock.set(START + 1000.5 * MINUTE)
        schedulers = [
            children.start(tick_once, sync_address.using(APIS[slot % 2]), clock) for slot in range(SCHEDULERS)
        ]

        release_together(schedulers)

        assert sum(child.result() for child in schedulers) == 64
        assert boundaries(store.queue("interval")) == [START + k * MINUTE for k in range(937, 1001)]
        assert [schedule.next_fire_at for schedule in store.schedules()] == [START + 1001 * MINUTE]
