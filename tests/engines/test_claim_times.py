"""Time passes inside a claim's transaction, as when it waits for a lock. The lease must not start before that wait."""

from datetime import timedelta


class TickingClock:
    def __init__(self, clock):
        self._clock = clock

    def now(self):
        self._clock.advance(1)
        return self._clock.now()


def test_a_keyed_claim_is_not_dated_before_its_job_was_due(open_store, clock):
    queue, start = open_store(clock=TickingClock(clock)).queue("jobs", visibility_timeout_s=10_000), clock.now()
    for number in range(20):
        queue.enqueue(number, run_at=start + timedelta(seconds=100 + number), concurrency_key=str(number))
    clock.advance(start + timedelta(seconds=100) - clock.now())

    jobs = [claim.job for claim in queue.claim_batch(20)]

    assert 1 < len(jobs) < 20
    assert [job.payload for job in jobs if job.claimed_at < job.run_at] == []
