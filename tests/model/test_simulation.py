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


def test_one_order_key_is_like_one_worker():
    load = {"arrival_rate": 5, "service_time_s": 0.1, "jobs": 500}
    assert alkstore.simulate(**load, workers=8, order_keys=1).wait_s == alkstore.simulate(**load, workers=1).wait_s


def test_a_retry_holds_up_its_order_key_and_a_dead_job_does_not():
    load = {"arrival_rate": 1, "service_time_s": 0.01, "workers": 4, "jobs": 300, "failure_rate": 0.3}
    free, ordered = (alkstore.simulate(**load, retry_delays=[5], order_keys=keys) for keys in (0, 5))
    assert free.wait_s.max < 1 < ordered.wait_s.p90
    assert 0 < ordered.dead == 300 - ordered.done


def test_fair_keys_shield_other_tenants_from_a_flood():
    load = {"arrival_rate": 5, "service_time_s": 0.1, "service": "constant", "workers": 2, "jobs": 100, "flood": 1000}
    unfair, fair = (alkstore.simulate(**load, fair_keys=keys) for keys in (0, 10))
    assert unfair.flood_wait_s.max == pytest.approx(49.9)
    assert unfair.wait_s.p50 > 30
    assert fair.wait_s.max < 1
    assert fair.flood_wait_s.max == pytest.approx(55, abs=0.2)
    assert fair.jobs == fair.done == 1100


def test_max_delay_bounds_the_wait_of_a_key_that_is_never_quiet():
    load = {"arrival_rate": 10, "service_time_s": 0.01, "workers": 1, "jobs": 500, "debounce_keys": 1, "delay_s": 5}
    unbounded, bounded = (alkstore.simulate(**load, max_delay_s=limit) for limit in (None, 10))
    assert (unbounded.done, unbounded.debounced) == (1, 499)
    assert unbounded.wait_s.max > 45
    assert bounded.wait_s.max == 10
    assert 5 <= bounded.done == 500 - bounded.debounced


def test_retry_delays_are_exact():
    result = alkstore.simulate(
        arrival_rate=1e6,
        service_time_s=1,
        service="constant",
        workers=1,
        jobs=1,
        failure_rate=1,
        retry_delays=[60, 600],
    )
    assert result.duration_s == pytest.approx(663, abs=0.001)


def test_a_seed_fixes_the_run():
    one, again, other = (
        alkstore.simulate(arrival_rate=5, service_time_s=1, workers=6, jobs=200, seed=seed) for seed in (1, 1, 2)
    )
    assert one == again != other


@pytest.mark.parametrize(
    "wrong",
    [
        {"workers": 0},
        {"arrival_rate": float("nan")},
        {"failure_rate": 1.5},
        {"jobs": 10**9},
        {"service_time_s": 0},
        {"order_keys": -1},
        {"flood": 10**9},
    ],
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


def test_the_command_takes_keys_and_retry_delays():
    flags = "--arrival-rate=9 --service-time=0.1 --workers=2 --jobs=100 --failure-rate=0.2 --retry-delay=1"
    flags += " --retry-delay=7 --fair-keys=3 --flood=50 --debounce-keys=4 --delay=1 --max-delay=2"
    load = {"arrival_rate": 9, "service_time_s": 0.1, "workers": 2, "jobs": 100, "failure_rate": 0.2}
    keys = {"fair_keys": 3, "flood": 50, "debounce_keys": 4, "delay_s": 1, "max_delay_s": 2}
    expected = alkstore.simulate(**load, **keys, retry_delays=[1, 7])
    plot = subprocess.check_output([sys.executable, "-m", "alkstore", "simulate", *flags.split()], encoding="utf-8")
    assert f"in {expected.duration_s:.1f} s" in plot
    assert f"{expected.debounced} debounced" in plot
    assert f"Flood    p50 {expected.flood_wait_s.p50:.3f} s" in plot
