"""A worker's fetch policy: from which queue to claim next, how many jobs, and when to wait.

- Queues take turns, and those that are due share the free slots.
- Of several queues, one that was found empty is idle, and takes no turn. One survey polls all the idle queues.
- A job that was rescued may be what killed its last worker, or may only have run beside that. So rescued jobs start
  one at a time. Otherwise a job would lose an attempt at each crash that its neighbour causes.

Times here are seconds on the process's monotonic clock.
"""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from alkstore_domain.jobs.claim import QueueSnapshot
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.jobs.transitions import SetState, Transition, was_rescued
from alkstore_domain.polling import MAX_POLL_S, PollBackoff
from alkstore_domain.units import Micros

# How long a rescued job runs before the next one may start.
_QUARANTINE_S = 0.5
_MAX_LINGER_S = 0.02
# A worker with more slots than this makes its next claim while these jobs run, so it and the database work at once.
MAX_CLAIM = 500
# The pause between surveys, so that they take a small share of the time however often the worker is woken. It grows
# with the queues that the last survey had to read, and is longer while there are jobs to claim.
_PAUSE_PER_QUEUE_S = 0.0001
_BUSY_PAUSE_S = 0.01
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


class Survey(NamedTuple):
    """When to poll the idle queues."""

    backoff: PollBackoff
    poll_at: float = 0.0
    paused_until: float = -math.inf
    has_failed: bool = False


class Findings(NamedTuple):
    """A survey's answer. `due_in` is when time alone may give a queue work, and `read` counts the queues it read."""

    due: Sequence[str] = ()
    blocked: Sequence[str] = ()
    due_in: Micros | None = None
    read: int = 0

    @classmethod
    def of(cls, snapshots: Mapping[str, QueueSnapshot], read: int) -> "Findings":
        waits = {queue: wait for queue, snapshot in snapshots.items() if (wait := snapshot.wait()) is not None}
        due = [queue for queue, wait in waits.items() if not wait]
        blocked = [queue for queue, wait in waits.items() if wait and snapshots[queue].is_blocked()]
        return cls(due, blocked, min(filter(None, waits.values()), default=None), read)


class FetchState(NamedTuple):
    queues: tuple[QueuePoll, ...]  # those that are not idle, in the order of their turns
    first_backoff: PollBackoff
    # Every queue, and its place in the order that the worker was given.
    served: Mapping[str, int]
    # A worker with one queue has none, because it is quicker to poll that queue.
    survey: Survey | None = None
    last_polled: str | None = None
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

    kind: Literal["work", "survey", "wait", "confirm idle", "exit"]
    fetch: Fetch | None = None
    wait_s: float = 0.0


def initial(queues: Iterable[str], first_poll_s: float) -> FetchState:
    backoff, served = PollBackoff(first_poll_s), {queue: place for place, queue in enumerate(queues)}
    if len(served) > 1:
        return FetchState((), backoff, served, Survey(backoff))
    return FetchState(tuple(QueuePoll(queue, backoff) for queue in served), backoff, served)


def next_action(state: FetchState, now: float, *, free: int, finished: int, may_exit: bool = False) -> NextAction:
    """`free` counts the finished jobs' slots too. `may_exit` is for a burst worker that holds no job."""
    polls = state.queues if free > 0 else ()
    due = [poll for poll in polls if poll.poll_at <= now]
    survey_at = math.inf
    # A survey that keeps failing must not hold up the rest of the work.
    if (survey := state.survey) is not None and free > 0 and not (survey.has_failed and (due or finished)):
        survey_at = max(survey.poll_at, survey.paused_until + (_BUSY_PAUSE_S if due else 0.0))
    if survey_at <= now:
        return NextAction("survey")
    if due:
        skip_rescued = now < state.quarantine_until
        n = 1 if due[0].has_rescued and not skip_rescued else min(math.ceil(free / len(due)), MAX_CLAIM)
        return NextAction("work", Fetch(due[0], n, skip_rescued))
    if finished:
        return NextAction("work")
    if may_exit and all(poll.poll_at > now and not poll.blocked for poll in state.queues):
        return NextAction("exit" if state.confirmed_idle else "confirm idle")
    return NextAction("wait", wait_s=min([now + MAX_POLL_S, survey_at, *(poll.poll_at for poll in polls)]) - now)


def due_queues(state: FetchState, now: float) -> set[str]:
    return {poll.queue for poll in state.queues if poll.poll_at <= now}


def linger_s(claimed: int, slots: int, first_run_s: float, commit_s: float) -> float:
    """How long to wait for the rest of the last claim, when the first of its jobs to finish ran for this long.

    Jobs that are quicker than a commit would otherwise split into ever smaller batches, and each batch costs a commit.
    """
    limit_s = min(commit_s, _MAX_LINGER_S)
    overlaps_next_claim = claimed == MAX_CLAIM < slots
    return limit_s if first_run_s < limit_s and not overlaps_next_claim else 0.0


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
    return state._replace(queues=(*_others(state, poll.queue), poll), last_polled=poll.queue, confirmed_idle=False)


def after_nothing(state: FetchState, fetch: Fetch, due_in_s: float | None, blocked: bool, now: float) -> FetchState:
    seconds, backoff = fetch.poll.backoff.next(due_in_s)
    has_rescued = fetch.poll.has_rescued and fetch.skip_rescued
    poll = QueuePoll(fetch.poll.queue, backoff, now + seconds, False, blocked, has_rescued)
    others, survey = _others(state, poll.queue), state.survey
    if survey is None or blocked or has_rescued:
        return state._replace(queues=(*others, poll), last_polled=poll.queue)
    # The queue is idle now, so surveys must come at least as often as its own polls would have.
    survey = survey._replace(
        backoff=min(survey.backoff, fetch.poll.backoff if survey.poll_at < poll.poll_at else backoff),
        poll_at=min(survey.poll_at, poll.poll_at),
    )
    return state._replace(queues=others, survey=survey, last_polled=poll.queue)


def after_survey(state: FetchState, found: Findings, due_in_s: float | None, now: float) -> FetchState:
    """A blocked queue takes turns too, because a burst must wait for it."""
    assert state.survey is not None
    seconds, backoff = state.survey.backoff.next(due_in_s)
    survey = Survey(backoff, now + seconds, now + min(found.read * _PAUSE_PER_QUEUE_S, MAX_POLL_S))
    due = set(found.due)
    polls = [poll._replace(poll_at=0.0) if poll.queue in due else poll for poll in state.queues]
    new = sorted(due.union(found.blocked) - {poll.queue for poll in polls}, key=state.served.__getitem__)
    joining = [QueuePoll(queue, state.first_backoff, expect_work=queue in due) for queue in new]
    return state._replace(queues=_joined(state, polls, joining), survey=survey)


def after_failed_survey(state: FetchState) -> FetchState:
    return _change_survey(state, has_failed=True)


def after_wakeup(state: FetchState, queue: str | None) -> FetchState:
    """`queue` is the one that the commit is known to concern, if any."""
    if queue is None:
        return _poll_all(state) if state.survey is None else without_wakeups(state)
    woken = QueuePoll(queue, state.first_backoff, expect_work=True)
    if all(poll.queue != queue for poll in state.queues):
        return state._replace(queues=_joined(state, state.queues, [woken]))
    polls = (woken._replace(has_rescued=poll.has_rescued) if poll.queue == queue else poll for poll in state.queues)
    return state._replace(queues=tuple(polls))


def without_wakeups(state: FetchState) -> FetchState:
    """Any idle queue may have work, so the next survey comes as soon as its pause allows."""
    return state if state.survey is None or not state.survey.poll_at else _change_survey(state, poll_at=0.0)


def after_written(state: FetchState, still_held: Container[ClaimKey]) -> FetchState:
    if state.survey is not None and state.survey.has_failed:
        state = _change_survey(state, has_failed=False)
    if state.quarantined is None or state.quarantined in still_held:
        return state
    return _poll_all(state)._replace(quarantined=None, quarantine_until=0.0)


def confirm_idle(state: FetchState) -> FetchState:
    return _change_survey(_poll_all(state), poll_at=0.0, paused_until=-math.inf)._replace(confirmed_idle=True)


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


def _change_survey(state: FetchState, **changes: Any) -> FetchState:
    return state if state.survey is None else state._replace(survey=state.survey._replace(**changes))


def _others(state: FetchState, queue: str) -> tuple[QueuePoll, ...]:
    return tuple(poll for poll in state.queues if poll.queue != queue)


def _joined(state: FetchState, polls: Sequence[QueuePoll], joining: Sequence[QueuePoll]) -> tuple[QueuePoll, ...]:
    """Queues that were idle go to the back, but ahead of the one that has just had its turn."""
    place = len(polls) - bool(polls and polls[-1].queue == state.last_polled)
    return (*polls[:place], *joining, *polls[place:])
