"""The supervisor's policy: what a worker process has told it, when to kill that process, and what follows its exit.

Times here are seconds on the supervisor's monotonic clock.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from alkstore_domain.errors import AlkstoreError
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.monitoring.records import AttemptOutcome

# How long handlers get to end once they are asked to stop, including the writing of their transitions.
STOP_TIMEOUT_S = 2.0
# How long past its grace period a stopping process may live.
EXIT_TIMEOUT_S = STOP_TIMEOUT_S + 3

_STATUS_TIMEOUT_S = 10.0
_FIRST_RESTART_S = 0.05
_MAX_RESTART_S = 5.0
# Even with no grace period, a handler that was cancelled at its time limit gets a moment to unwind.
_MIN_OVERRUN_S = 0.5


class WorkerStatus(NamedTuple):
    """`totals` counts attempts by queue and outcome, since the start."""

    is_healthy: bool
    running: int
    totals: Mapping[tuple[str, AttemptOutcome], int]


class JobStarted(NamedTuple):
    """Sent beforehand, because a handler that is stuck while it holds the GIL lets no thread send anything."""

    job: JobRow
    time_limit_s: float


class JobEnded(NamedTuple):
    claim_key: ClaimKey


# What a process sends. An error is why it cannot go on. `exiting` comes before the user's threads can hold it up.
Message: TypeAlias = (
    Literal["ready", "recycling", "finished", "exiting"] | WorkerStatus | JobStarted | JobEnded | AlkstoreError
)


class ProcessState(NamedTuple):
    is_ready: bool = False
    has_finished: bool = False
    # Whether the process has reached `--max-jobs` or `--max-memory`.
    is_recycling: bool = False
    # Whether the source has changed since the process started.
    is_outdated: bool = False
    failure: AlkstoreError | None = None
    exit_by: float = math.inf
    status: WorkerStatus = WorkerStatus(False, 0, {})
    status_at: float = -math.inf
    # The running jobs that have time limits, each with its deadline.
    deadlines: Mapping[ClaimKey, tuple[JobRow, float]] = {}


def after_message(state: ProcessState, message: Message, now: float) -> ProcessState:
    match message:
        case WorkerStatus():
            return state._replace(status=message, status_at=now)
        case JobStarted(job, time_limit_s):
            return state._replace(deadlines={**state.deadlines, job.claim_key: (job, now + time_limit_s)})
        case JobEnded(claim_key):
            return state._replace(deadlines={key: each for key, each in state.deadlines.items() if key != claim_key})
        case AlkstoreError():
            return state._replace(failure=message, exit_by=min(state.exit_by, now + EXIT_TIMEOUT_S))
        case "exiting":
            return state._replace(exit_by=now + EXIT_TIMEOUT_S)
        case "ready":
            return state._replace(is_ready=True)
        case "recycling":
            return state._replace(is_recycling=True)
        case "finished":
            return state._replace(has_finished=True)


def after_source_change(state: ProcessState, grace_s: float, now: float) -> ProcessState:
    """The process is asked to stop, as at a shutdown."""
    return state._replace(is_outdated=True, exit_by=min(state.exit_by, now + grace_s + EXIT_TIMEOUT_S))


def timed_out(state: ProcessState, now: float) -> list[JobRow]:
    """Once the process has exited, no copy of these jobs runs, and its replacement records that they timed out."""
    return [job for job, deadline in state.deadlines.values() if deadline <= now]


def stuck(state: ProcessState, grace_s: float, now: float) -> list[JobRow]:
    """The jobs for which the process must be killed, since nothing else ends a sync handler."""
    return timed_out(state, now - max(grace_s, _MIN_OVERRUN_S))


def after_exit(
    state: ProcessState, exit_code: int, *, stopping: bool, burst: bool, any_was_ready: bool, reloads: bool = False
) -> Literal["retire", "abort", "replace", "recycle", "await change"]:
    """`replace` follows a fault, after a delay. `recycle` follows a planned exit, at once.

    If no process ever started, the app is broken and a replacement would fail too. A signal proves nothing.
    """
    if stopping:
        return "retire"
    if state.is_outdated or (state.is_recycling and state.has_finished):
        return "recycle"
    if burst and state.has_finished:
        return "retire"
    has_failed = state.failure is not None or exit_code >= 0
    if reloads and has_failed and not state.is_ready:
        return "await change"
    return "abort" if has_failed and not any_was_ready else "replace"


def restart_delay_s(failed_starts: int) -> float:
    return min(_FIRST_RESTART_S * (1 << min(failed_starts, 10)), _MAX_RESTART_S)


def combined_status(states: Sequence[ProcessState], expected: int, now: float) -> WorkerStatus:
    """Healthy only if each of the `expected` processes has lately said that it is."""
    fresh = [state.status for state in states if now - state.status_at < _STATUS_TIMEOUT_S]
    totals = sum((Counter(state.status.totals) for state in states), Counter[tuple[str, AttemptOutcome]]())
    is_healthy = 0 < expected == sum(status.is_healthy for status in fresh)
    return WorkerStatus(is_healthy, sum(status.running for status in fresh), totals)


def is_live(states: Sequence[ProcessState], now: float) -> bool:
    """Whether no process's event loop is blocked. One that is starting or exiting has no loop to judge."""
    judged = (state for state in states if state.status_at != -math.inf and not state.has_finished)
    return all(now - state.status_at < _STATUS_TIMEOUT_S for state in judged)
