"""The guarantees, as pure checks of a history. Each yields the evidence against it."""

from collections import Counter
from itertools import pairwise, zip_longest

from tests.chaos import flow_checker
from tests.chaos.flow_checker import grouped


def violations(history):
    """The name of each broken guarantee -> its first few pieces of evidence."""
    return {check.__name__: evidence[:5] for check in CHECKS if (evidence := list(check(history)))}


def nothing_committed_is_lost(history):
    orders = {order.id for order in history.orders}
    worked = {effect.job for effect in history.effects}
    effects = set(history.effects)
    yield from (f"order {order} is gone" for order in history.confirmed - orders)
    yield from (f"{order} was never worked" for order in history.orders if order.job not in worked)
    yield from (f"the effect of {ack} is gone" for ack in history.acked if ack not in effects)
    yield from (f"order {order} has no event" for order in orders - {event.payload for event in history.stream})
    yield from (f"{event} is gone" for event in set(history.numbered) - set(history.stream))


def nothing_rolled_back_appears(history):
    jobs = {order.id: order.job for order in history.orders}
    yield from (f"order {order} was rolled back" for order in history.rolled_back & jobs.keys())
    for work in [*history.starts, *history.effects]:
        if jobs.get(work.order) != work.job:
            yield f"{work} was never committed"
    for event in history.stream:
        if event.payload not in jobs and event.payload not in history.announced:
            yield f"{event} was never committed"


def only_twins_share_a_job(history):
    for job, orders in grouped(history.orders, "job").items():
        keys = {order.unique_key for order in orders}
        if len(orders) > 1 and (len(keys) > 1 or None in keys):
            yield f"job {job} was given to {orders}"


def no_two_live_holders(history):
    # A holder that was frozen past its lease before it could say so has an empty span.
    live = sorted(hold for hold in history.holds if hold.since < hold.until)
    for holds in grouped(live, "what").values():
        yield from (f"{first} overlaps {second}" for first, second in pairwise(holds) if second.since < first.until)


def fences_rise(history):
    locks = sorted(hold for hold in history.holds if hold.fence is not None)
    yield from (f"{fence} was given twice" for fence in _repeated((hold.what, hold.fence) for hold in locks))
    for holds in grouped([hold for hold in locks if hold.since < hold.until], "what").values():
        yield from (f"{second} follows {first}" for first, second in pairwise(holds) if second.fence < first.fence)


def effects_happen_exactly_once(history):
    yield from (f"job {job} took effect twice" for job in _repeated(effect.job for effect in history.effects))
    for event, applied in zip_longest(history.stream, history.projections):
        if event != applied:
            yield f"the consumer applied {applied} in place of {event}"


def an_acked_job_is_finished(history):
    last_attempts = {effect.job: effect.attempt for effect in history.effects}
    for start in history.starts:
        if start.attempt > last_attempts.get(start.job, start.attempt):
            yield f"{start} came after the ack"
    yield from (f"job {job} is still queued" for job in history.unfinished if job in last_attempts)


def streams_are_gapless_and_have_one_order(history):
    for place, event in enumerate(history.stream, 1):
        if event.offset != place:
            yield f"{event} is in place {place}"
    yield from (f"{payload} is there twice" for payload in _repeated(event.payload for event in history.stream))
    replay = set(history.stream)
    for position, event in history.readings:
        if event.offset != position + 1 or event not in replay:
            yield f"a subscriber at {position} was given {event}"


CHECKS = [
    nothing_committed_is_lost,
    nothing_rolled_back_appears,
    only_twins_share_a_job,
    no_two_live_holders,
    fences_rise,
    effects_happen_exactly_once,
    an_acked_job_is_finished,
    streams_are_gapless_and_have_one_order,
    *flow_checker.CHECKS,
]


def _repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]
