"""Shorthands for arranging and reading jobs through the public API."""

from datetime import timedelta

TICK = timedelta(microseconds=1)
STATES = ("pending", "processing", "done", "dead")


def seconds(count):
    return timedelta(seconds=count)


def payloads(queue, **filters):
    return [job.payload for job in queue.jobs(**filters)]


def ids(jobs_or_claims):
    return [item.id for item in jobs_or_claims]


def one_in_each_state(queue):
    """State -> job id. The queue must be empty, and must keep done jobs."""
    done, dead, processing, pending = queue.enqueue_many(["done", "dead", "processing", "pending"])
    assert queue.claim().ack()
    assert queue.claim().fail("broken")
    assert queue.claim().id == processing
    return {"pending": pending, "processing": processing, "done": done, "dead": dead}


def every_call(claim):
    """What each of a claim's five calls returns."""
    return [claim.heartbeat(), claim.release(), claim.retry("stale"), claim.fail("stale"), claim.ack("stale")]


def claimed(queue):
    """Claim all that can be claimed, and return the payloads."""
    return [claim.payload for claim in queue.claim_batch(100)]


def run(queue, at_most=100):
    """Claim and ack one job at a time, and return the payloads."""
    ran = []
    while len(ran) < at_most and (claim := queue.claim()):
        ran.append(claim.payload)
        assert claim.ack()
    return ran
