"""A host whose clock is an hour off still goes by the server's."""

import datetime
import sys
import time

import pytest

HOUR = 3600


def skew_this_process(seconds):
    """A process cannot be given a system clock of its own, so shift each way that Python reads it."""
    real_time, real_time_ns, real_datetime = time.time, time.time_ns, datetime.datetime

    class AnyDatetime(type):
        def __instancecheck__(cls, value):
            return isinstance(value, real_datetime)

    class SkewedDatetime(real_datetime, metaclass=AnyDatetime):
        def __new__(cls, *args, **kwargs):
            return real_datetime(*args, **kwargs)

        @classmethod
        def now(cls, tz=None):
            return real_datetime.fromtimestamp(real_time() + seconds, tz)

    skewed = {
        id(real_time): lambda: real_time() + seconds,
        id(real_time_ns): lambda: real_time_ns() + seconds * 10**9,
        id(real_datetime): SkewedDatetime,
    }
    ours = [module for name, module in sys.modules.items() if name.startswith("alkstore")]
    for module in [time, *ours]:
        for name, value in list(vars(module).items()):
            if id(value) in skewed:
                setattr(module, name, skewed[id(value)])


def work_with_a_skewed_clock(parent, address, seconds):
    with address.open() as store:
        skew_this_process(seconds)
        store.maintain()
        queue = store.queue("jobs")
        claims = queue.claim_batch(10)
        assert all(claim.heartbeat() for claim in claims)
        return [claim.id for claim in claims], queue.enqueue("from the skewed host", delay=600)


@pytest.mark.parametrize("skew", [HOUR, -HOUR], ids=["ahead", "behind"])
def test_no_claim_is_stolen_and_no_job_is_early_or_late(live_store, database, address, children, skew):
    queue = live_store.queue("jobs", visibility_timeout_s=600)
    queue.enqueue("held")
    held = queue.claim()
    queue.enqueue("delayed", delay=600)
    ready_id = queue.enqueue("ready", expires=600)
    [(before,)] = database.execute("SELECT clock_timestamp()")

    claimed_ids, enqueued_id = children.run(work_with_a_skewed_clock, address, skew)

    [(after,)] = database.execute("SELECT clock_timestamp()")
    ten_minutes = datetime.timedelta(seconds=600)
    assert claimed_ids == [ready_id]
    assert before <= queue.get_job(ready_id).claim_expires_at - ten_minutes <= after
    assert before <= queue.get_job(enqueued_id).run_at - ten_minutes <= after
    assert queue.claim() is None
    assert held.ack()
