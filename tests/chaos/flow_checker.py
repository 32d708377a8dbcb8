"""The guarantees of keys, retry policies, job histories and workflows.

That the jobs of an order key or a debounce key never overlap is `checker.no_two_live_holders`.
"""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos.flows import CHILDREN, KINDS, SLEEP_S

FATAL = "KeyError"  # which `call` does not retry on
RUN_OUTCOMES = ["reserve", *(f"pack {item}" for item in range(CHILDREN)), "settle"]
LATEST_ATTEMPTS_KEPT = 24


def committed_requests_and_no_others_are_kept(history):
    flows = history.flows
    requests, jobs = {request.id for request in flows.requests}, {job.id for job in flows.jobs}
    requested = {request.job for request in flows.requests}
    yield from (f"request {request} is gone" for request in flows.confirmed - requests)
    yield from (f"job {job} is gone" for job in requested - jobs)
    yield from (f"request {request} was rolled back" for request in flows.rolled_back & requests)
    yield from (f"{job} was never committed" for job in flows.jobs if job.task in KINDS and job.id not in requested)
    yield from (f"{outcome} was never requested" for outcome in flows.outcomes if outcome.request not in requests)


def every_job_finishes(history):
    for job in history.flows.jobs:
        if job.state != "done" and (job.task, job.state) != ("call", "dead"):
            yield f"{job} did not finish"


def each_outcome_happens_once(history):
    flows = history.flows
    dead = {job.id for job in flows.jobs if job.state == "dead"}
    tasks = {(r.job, r.kind) for r in flows.requests if r.kind != "fulfil" and r.job not in dead}
    steps = {(r.id, what) for r in flows.requests if r.kind == "fulfil" for what in RUN_OUTCOMES}
    found = Counter((o.request if o.what in RUN_OUTCOMES else o.job, o.what) for o in flows.outcomes)
    expected = tasks | steps
    yield from (f"{key} happened {found[key]} times" for key in {*expected, *found} if found[key] != (key in expected))


def order_keys_keep_their_order(history):
    flows = history.flows
    turns = {outcome.request: outcome.turn for outcome in flows.outcomes}
    for requests in grouped([r for r in flows.requests if r.kind == "post" and r.id in turns], "key").values():
        ran = sorted((request.id for request in requests), key=turns.get)
        yield from (f"requests {a} and {b} ran at once" for a, b in pairwise(ran) if turns[a] == turns[b])
        # Of the requests that ran earlier, two suffice: the last to begin, and the last of the same transaction.
        newest, last_in = ran[0], {}
        for request in ran:
            span = flows.spans[request]
            for earlier in {newest, last_in.get(span, newest)}:
                if _precedes(flows, request, earlier):
                    yield f"request {earlier} overtook {request}"
            newest, last_in[span] = max(newest, request, key=flows.spans.get), request


def the_last_debounced_payload_runs(history):
    flows = history.flows
    merged = grouped(flows.requests, "job")
    for outcome in flows.outcomes:
        if outcome.what == "refresh" and outcome.request in flows.spans:
            for request in merged[outcome.job]:
                if _precedes(flows, outcome.request, request.id):
                    yield f"{outcome} ran in place of {request}"


def fair_keys_take_turns(history):
    for queue, turns in grouped(history.flows.turns, "queue").items():
        keys = grouped(turns, "key")
        for key, own in keys.items():
            first = min(turn.claimed_at for turn in own)
            if (ahead := sum(turn.claimed_at < first for turn in turns)) >= 2 * len(keys):
                yield f"{ahead} jobs of {queue} were claimed before any of {key}"


def retries_follow_their_policy(history):
    flows = history.flows
    tries, raised = grouped(flows.tries, "job"), grouped(flows.raised, "job")
    for job in flows.jobs:
        # An attempt that raised after its claim had lapsed sets no delay.
        failed = {failure.attempt for failure in job.failures if failure.reason == "failed"}
        for attempt, errors in grouped(raised[job.id], "attempt").items():
            earliest = min(error.earliest_retry for error in errors)
            for retry in tries[job.id]:
                if attempt in failed and retry.attempt > attempt and retry.started_at < earliest:
                    yield f"{retry} came before {earliest}"
        fatal = [failure.attempt for failure in job.failures if failure.error_type == FATAL]
        if job.task == "call" and fatal != ([job.attempts] if job.state == "dead" else []):
            yield f"{job} ignored retry_on"


def histories_list_each_failed_attempt(history):
    """Workflows are left out, because each step starts the count of attempts again."""
    raised = {(error.job, error.attempt, error.error_type) for error in history.flows.raised}
    for job in history.flows.jobs:
        if job.task in KINDS and job.task != "fulfil":
            failed = list(range(1, job.attempts + (job.state == "dead")))
            if [failure.attempt for failure in job.failures] != failed[:1] + failed[1:][-LATEST_ATTEMPTS_KEPT:]:
                yield f"{job} should list the attempts {failed}"
            for failure in job.failures:
                if failure.reason != "lease_expired" and (job.id, failure.attempt, failure.error_type) not in raised:
                    yield f"job {job.id} never had {failure}"


def runs_wait_for_sleeps_signals_and_children(history):
    flows = history.flows
    children, requests = grouped(flows.jobs, "parent"), grouped(flows.requests, "job")
    for run in flows.jobs:
        if (run.task, run.state) == ("fulfil", "done"):
            if run.result["slept"] < SLEEP_S:
                yield f"{run} woke early"
            if run.result["signals"] != [request.id for request in requests[run.id]]:
                yield f"{run} did not receive its signal once"
            if run.result["children"] != list(range(CHILDREN)) or len(children[run.id]) != CHILDREN:
                yield f"{run} had the children {children[run.id]}"


CHECKS = [
    committed_requests_and_no_others_are_kept,
    every_job_finishes,
    each_outcome_happens_once,
    order_keys_keep_their_order,
    the_last_debounced_payload_runs,
    fair_keys_take_turns,
    retries_follow_their_policy,
    histories_list_each_failed_attempt,
    runs_wait_for_sleeps_signals_and_children,
]


def grouped(items, field):
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, field)].append(item)
    return groups


def _precedes(flows, first, second):
    """Whether one request committed before the other began, or came before it in the same transaction."""
    one, other = flows.spans[first], flows.spans[second]
    return first < second if one == other else one.committed < other.began
