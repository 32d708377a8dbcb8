"""A worker's fetch policy: from which queue to claim next, how many jobs, and when to wait.

- Queues take turns, and those that are due share the free slots.
- A job that was rescued may be what killed its last worker, or may only have run beside that. So rescued jobs start
  one at a time. Otherwise a job would lose an attempt at each crash that its neighbour causes.

Times here are seconds on the process's monotonic clock.
"""

import math
from collections.abc import Container, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.jobs.transitions import SetState, Transition, was_rescued
from alkstore_domain.polling import MAX_POLL_S, PollBackoff

# How long a rescued job runs before the next one may start.
_QUARANTINE_S = 0.5
_MAX_LINGER_S = 0.02
# Far below what either engine takes in one statement, and quick enough to write that no lease runs out.
MAX_BATCH_BYTES = 8 * 1024 * 1024
# A worker that has made no progress for this long is unhealthy.
STALLED_AFTER_S = 10.0


class QueuePoll(NamedTuple):
    queue: str
    backoff: PollBackoff
    poll_at: float = 0.0
    expect_work: bool = False
    # Whether a job is due that cannot be claimed yet, as under a throttle.
    blocked: bool = False
    has_rescued: bool = False


class FetchState(NamedTuple):
    queues: tuple[QueuePoll, ...]  # in the order of their turns
    first_backoff: PollBackoff
    quarantined: ClaimKey | None = None
    quarantine_until: float = 0.0
    # Whether every queue was polled again after the last handler ended, which may have enqueued something.
    confirmed_idle: bool = False


class Fetch(NamedTuple):
    poll: QueuePoll
    n: int
    skip_rescued: bool


class NextAction(NamedTuple):
    """`work` writes the finished jobs and makes the `fetch`, if there is one, in one commit."""

    kind: Literal["work", "wait", "confirm idle", "exit"]
    fetch: Fetch | None = None
    wait_s: float = 0.0


def initial(queues: Iterable[str], first_poll_s: float) -> FetchState:
    backoff = PollBackoff(first_poll_s)
    return FetchState(tuple(QueuePoll(queue, backoff) for queue in queues), backoff)


def next_action(state: FetchState, now: float, *, free: int, finished: int, may_exit: bool = False) -> NextAction:
    """`free` counts the finished jobs' slots too. `may_exit` is for a burst worker that holds no job."""
    polls = state.queues if free > 0 else ()
    if due := [poll for poll in polls if poll.poll_at <= now]:
        skip_rescued = now < state.quarantine_until
        n = 1 if due[0].has_rescued and not skip_rescued else math.ceil(free / len(due))
        return NextAction("work", Fetch(due[0], n, skip_rescued))
    if finished:
        return NextAction("work")
    if may_exit and all(poll.poll_at > now and not poll.blocked for poll in state.queues):
        return NextAction("exit" if state.confirmed_idle else "confirm idle")
    return NextAction("wait", wait_s=min([now + MAX_POLL_S, *(poll.poll_at for poll in polls)]) - now)


def linger_s(first_run_s: float, commit_s: float) -> float:
    """How long to wait for the rest of the last claim, when the first of its jobs to finish ran for this long.

    Jobs that are quicker than a commit would otherwise split into ever smaller batches, and each batch costs a commit.
    """
    limit_s = min(commit_s, _MAX_LINGER_S)
    return limit_s if first_run_s < limit_s else 0.0


def split_claimed(jobs: Sequence[JobRow]) -> tuple[Sequence[JobRow], list[JobRow]]:
    """The jobs to start, and those to unclaim: all rescued jobs but the first."""
    surplus = _rescued(jobs)[1:]
    if not surplus:
        return jobs, []
    ids = {job.id for job in surplus}
    return [job for job in jobs if job.id not in ids], surplus


def after_jobs(state: FetchState, fetch: Fetch, claimed: Sequence[JobRow], now: float) -> FetchState:
    """The queue may have more, but the others get their turns first."""
    rescued, has_rescued = _rescued(claimed), fetch.poll.has_rescued
    if not fetch.skip_rescued:
        has_rescued = len(rescued) > 1 or (has_rescued and was_rescued(claimed[0]))
    if rescued:
        # On its last attempt a job cannot afford another's crash, so no other starts until it ends.
        alone_s = math.inf if rescued[0].attempts >= rescued[0].max_attempts else _QUARANTINE_S
        state = state._replace(quarantined=rescued[0].claim_key, quarantine_until=now + alone_s)
    poll = QueuePoll(fetch.poll.queue, state.first_backoff, expect_work=True, has_rescued=has_rescued)
    return state._replace(queues=_to_the_back(state, poll), confirmed_idle=False)


def after_nothing(state: FetchState, fetch: Fetch, due_in_s: float | None, blocked: bool, now: float) -> FetchState:
    seconds, backoff = fetch.poll.backoff.next(due_in_s)
    has_rescued = fetch.poll.has_rescued and fetch.skip_rescued
    poll = QueuePoll(fetch.poll.queue, backoff, now + seconds, False, blocked, has_rescued)
    return state._replace(queues=_to_the_back(state, poll))


def after_wakeup(state: FetchState, queue: str, matched: bool) -> FetchState:
    """`matched` says that the commit is known to concern this queue."""
    hope: dict[str, Any] = {"expect_work": True, "backoff": state.first_backoff} if matched else {}
    polls = (poll._replace(poll_at=0.0, **hope) if poll.queue == queue else poll for poll in state.queues)
    return state._replace(queues=tuple(polls))


def after_written(state: FetchState, still_held: Container[ClaimKey]) -> FetchState:
    if state.quarantined is None or state.quarantined in still_held:
        return state
    return _poll_all(state)._replace(quarantined=None, quarantine_until=0.0)


def confirm_idle(state: FetchState) -> FetchState:
    return _poll_all(state)._replace(confirmed_idle=True)


def batch_size(transitions: Iterable[Transition]) -> int:
    """How many of the first transitions to write in one commit. One that is larger than a batch goes by itself."""
    count = size = 0
    for transition in transitions:
        if type(transition) is SetState:
            size += len(transition.result or "") + len(transition.error or "") + len(transition.job.history or "")
        if count and size > MAX_BATCH_BYTES:
            break
        count += 1
    return count


def _rescued(jobs: Iterable[JobRow]) -> list[JobRow]:
    return [job for job in jobs if job.reason and was_rescued(job)]


def _poll_all(state: FetchState) -> FetchState:
    return state._replace(queues=tuple(poll._replace(poll_at=0.0) for poll in state.queues))


def _to_the_back(state: FetchState, served: QueuePoll) -> tuple[QueuePoll, ...]:
    return (*(poll for poll in state.queues if poll.queue != served.queue), served)
