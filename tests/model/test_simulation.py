import json
import math
import random
import subprocess
import sys

import pytest

import alkstore
from alkstore_app.runtime import entropy


def erlang_c_mean_wait(arrival_rate, service_time, workers):
    load = arrival_rate * service_time
    all_busy = load**workers / math.factorial(workers) * workers / (workers - load)
    waits = all_busy / (sum(load**k / math.factorial(k) for k in range(workers)) + all_busy)
    return waits * service_time / (workers - load)


@pytest.mark.parametrize(("arrival_rate", "workers"), [(5, 1), (28, 4)])
def test_the_mean_wait_is_that_of_an_mmc_queue(arrival_rate, workers):
    result = alkstore.simulate(arrival_rate=arrival_rate, service_time_s=0.1, workers=workers, jobs=40_000)
    print(result.wait_s.mean, erlang_c_mean_wait(arrival_rate, 0.1, workers))
    assert result.wait_s.mean == pytest.approx(erlang_c_mean_wait(arrival_rate, 0.1, workers), rel=0.1)
    assert result.utilization == pytest.approx(arrival_rate * 0.1 / workers, rel=0.03)


def test_it_predicts_a_real_store(database, clock, monkeypatch):
    """The real run has draws of its own, and a worker that polls every tick of a manual clock."""
    jobs, tick, service_ticks = 1200, 0.05, 4
    predicted = alkstore.simulate(
        arrival_rate=5,
        service_time_s=0.2,
        service="constant",
        workers=2,
        failure_rate=0.4,
        backoff_base_s=1,
        jobs=20_000,
    )
    dice = random.Random(1)
    monkeypatch.setattr(entropy, "draw", dice.random)
    with alkstore.open(database.url, clock=clock, synchronous="normal", **database.options) as store:
        queue = store.queue("q", backoff_base_s=1, done_retention_s=3600)
        arrival, to_arrive, now, running, waits, attempts, ended = 0.0, jobs, 0, [], [], 0, 0
        while ended < jobs:
            while to_arrive and arrival <= now * tick:
                queue.enqueue(None)
                arrival, to_arrive = arrival + dice.expovariate(5), to_arrive - 1
            while running and running[0][0] == now:
                claim, succeeds = running.pop(0)[1], dice.random() >= 0.4
                assert claim.ack() if succeeds else claim.retry("failed")
                ended += succeeds or claim.attempts == 3
            for claim in queue.claim_batch(2 - len(running)):
                running.append((now + service_ticks, claim))
                attempts += 1
                if claim.attempts == 1:
                    waits.append((claim.job.claimed_at - claim.job.created_at).total_seconds())
            now += 1
            clock.advance(tick)
        dead = queue.stats().dead
    print(dead / jobs, predicted.dead / predicted.jobs, sum(waits) / jobs, predicted.wait_s.mean)
    assert dead / jobs == pytest.approx(predicted.dead / predicted.jobs, abs=0.02)
    assert attempts / jobs == pytest.approx(1 + predicted.retries / predicted.jobs, rel=0.05)
    assert sum(waits) / jobs == pytest.approx(predicted.wait_s.mean, rel=0.35)


@pytest.mark.parametrize(("max_attempts", "survives"), [(3, False), (10, True)])
def test_it_tells_whether_retries_outlast_an_outage(max_attempts, survives):
    result = alkstore.simulate(
        arrival_rate=0.2,
        service_time_s=1,
        workers=4,
        jobs=500,
        outage_at_s=60,
        outage_s=1200,
        max_attempts=max_attempts,
    )
    assert (result.dead == 0) is survives
    assert result.done + result.dead == 500


def test_a_throttle_sets_the_pace():
    result = alkstore.simulate(arrival_rate=1000, service_time_s=0.001, workers=4, jobs=500, throttle_per_s=10)
    assert result.duration_s == pytest.approx(49.9, abs=0.05)
    assert 490 <= result.peak_backlog == max(pending for _, pending in result.backlog)


def test_a_seed_fixes_the_run():
    one, again, other = (
        alkstore.simulate(arrival_rate=5, service_time_s=1, workers=6, jobs=200, seed=seed) for seed in (1, 1, 2)
    )
    assert one == again != other


@pytest.mark.parametrize(
    "wrong",
    [{"workers": 0}, {"arrival_rate": float("nan")}, {"failure_rate": 1.5}, {"jobs": 10**9}, {"service_time_s": 0}],
)
def test_a_bad_argument_is_named(wrong):
    with pytest.raises(alkstore.InvalidArgument, match=next(iter(wrong))):
        alkstore.simulate(**{"arrival_rate": 1, "service_time_s": 1, "workers": 1, **wrong})


def test_the_command_plots_or_prints_json():
    command = [sys.executable, "-m", "alkstore", "simulate", "--arrival-rate=9", "--service-time=1", "--workers=2"]
    expected = alkstore.simulate(arrival_rate=9, service_time_s=1, workers=2, jobs=300)
    printed = json.loads(subprocess.check_output([*command, "--jobs=300", "--json"]))
    assert (printed["peak_backlog"], printed["wait_s"]["p99"]) == (expected.peak_backlog, expected.wait_s.p99)
    plot = subprocess.check_output([*command, "--jobs=300"], encoding="utf-8")
    assert f"{expected.peak_backlog} │" in plot
    assert "300 done, 0 dead" in plot
