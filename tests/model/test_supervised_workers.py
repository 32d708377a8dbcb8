"""Properties of the workers' policies together, over seeded runs of their pure model."""

import os
import random
from collections import Counter

import pytest

from alkstore_domain.units import SECOND, When
from alkstore_domain.worker import fetch_policy, supervision
from tests.model.workers import GRACE_S, RESULTS, TICK, TIME_LIMIT_S, Fleet

SEEDS = range(500 if os.environ.get("ALKSTORE_VERIFY") == "1" else 20)


def some_fleet(seed, **options):
    sizes = random.Random(seed)
    return Fleet(seed, processes=sizes.randint(1, 3), concurrency=sizes.randint(2, 6), **options)


def enqueue(fleet, *script, **fields):
    """A job that arrives within a second, and whose handler takes less than its time limit."""
    due = When(fleet.random.choice([0, 0, SECOND // 2, SECOND]), from_now=True)
    return fleet.enqueue(*script, takes_s=fleet.random.uniform(0.05, 1.5), due=due, **fields)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_job_ends_whatever_its_handler_does(seed):
    fleet = some_fleet(seed, queues=("a", "b"))
    for _ in range(15):
        script = fleet.random.choices([*RESULTS, "crashes", "hangs"], k=fleet.random.randint(0, 3))
        last = fleet.random.choice(["returns", "returns", "raises", "crashes", "hangs"])
        enqueue(fleet, *script, last, queue=fleet.random.choice("ab"), max_attempts=fleet.random.randint(1, 4))

    fleet.run_until_every_job_ends()

    for job in fleet.store.jobs.values():
        runs = [run.does for run in fleet.runs_of(job.id)]
        assert len(runs) - runs.count("snoozes") <= job.attempts <= job.max_attempts
        assert runs[-1] == "returns" if job.phase == "done" else runs[-1] == "fails" or job.attempts == job.max_attempts


def dead_neighbours(seed):
    """One job crashes on every attempt. Its neighbours have as many attempts as it has, and never fail."""
    fleet = some_fleet(seed)
    attempts, scripts = fleet.random.randint(2, 4), ["crashes"] + ["returns"] * 12
    fleet.random.shuffle(scripts)
    ids = [enqueue(fleet, does, max_attempts=attempts) for does in scripts]
    killer = ids.pop(scripts.index("crashes"))
    fleet.run_until_every_job_ends()
    assert (fleet.job(killer).phase, fleet.job(killer).last_error) == ("dead", "claim expired")
    return [job_id for job_id in ids if fleet.job(job_id).phase != "done"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_that_kills_its_process_makes_no_neighbour_dead(seed):
    assert dead_neighbours(seed) == []


def test_without_the_quarantine_a_neighbour_dies(monkeypatch):
    after_jobs = fetch_policy.after_jobs
    monkeypatch.setattr(fetch_policy, "after_jobs", lambda *given: after_jobs(*given)._replace(quarantine_until=0.0))
    assert any(map(dead_neighbours, SEEDS))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_that_is_stuck_gets_its_process_killed_and_is_retried(seed):
    fleet = some_fleet(seed)
    stuck = enqueue(fleet, "hangs", "returns")
    for _ in range(10):
        enqueue(fleet, "returns")

    fleet.run_until_every_job_ends()

    (hung, retried), (killed_at,) = fleet.runs_of(stuck), fleet.killed_at
    assert killed_at == pytest.approx(hung.started_at + TIME_LIMIT_S + GRACE_S, abs=1.5 * TICK / SECOND)
    assert retried.started_at > killed_at
    assert (retried.job.attempts, retried.job.last_error) == (2, "timed out")
    assert {job.phase for job in fleet.store.jobs.values()} == {"done"}


def test_without_the_supervisor_a_stuck_job_never_ends(monkeypatch):
    monkeypatch.setattr(supervision, "stuck", lambda *_: [])
    fleet = Fleet(seed=0)
    enqueue(fleet, "hangs", "returns")
    with pytest.raises(AssertionError, match="did not end"):
        fleet.run_until_every_job_ends(within_s=60)


@pytest.mark.parametrize("seed", SEEDS)
def test_busy_queues_share_the_slots_whatever_their_priorities(seed):
    fleet = some_fleet(seed, queues=("a", "idle", "b", "c"))
    for queue, priority in [("a", 9), ("b", 0), ("c", -9)] * 120:
        fleet.enqueue("returns", takes_s=fleet.random.uniform(0.05, 0.5), queue=queue, priority=priority)

    while len(fleet.runs) < 90:
        fleet.tick()
        assert len(fleet.running()) == len(fleet.slots) * fleet.concurrency

    started = Counter(run.job.queue for run in fleet.runs)
    assert min(started[queue] for queue in "abc") >= len(fleet.runs) / 4
