"""Finished jobs, from when their handlers end until their transitions are written."""

import math
import time
from collections import deque
from collections.abc import Sequence

from alkstore_app.execution.attempt import Completion, JobAttempt
from alkstore_app.runtime.events import AutoResetEvent
from alkstore_domain.worker import fetch_policy

_RETRY_LOCKED_S = 0.1


class Completions:
    """Any thread may `add` and ask `stalled_s`. The rest is for the dispatcher's thread."""

    def __init__(self) -> None:
        self._ready: deque[Completion] = deque()
        # Completions whose rows are locked, usually by their own handlers' transactions.
        self._locked: list[Completion] = []
        self._retry_locked_at = 0.0
        # Completions whose batch failed. Each is written alone, so that one which cannot be written holds up no other.
        self.failed: deque[Completion] = deque()
        self._retry_failed_at = 0.0
        self._progressed_at = time.monotonic()

    def __len__(self) -> int:
        return len(self._ready) + len(self._locked) + len(self.failed)

    def add(self, completion: Completion) -> None:
        self._ready.append(completion)

    def next_batch(self, now: float) -> list[Completion]:
        """Follow it with `remove_batch`, whether or not the write succeeds."""
        if not self:
            self._progressed_at = now
        if self._locked and now >= self._retry_locked_at:
            self._ready.extend(self._locked)
            self._locked = []
        ready = list(self._ready.copy())
        return ready[: fetch_policy.batch_size(completion.transition for completion in ready)]

    def remove_batch(self, batch: list[Completion]) -> None:
        for _ in batch:
            self._ready.popleft()

    def written(self) -> None:
        self._progressed_at = time.monotonic()

    def locked(self, completion: Completion) -> None:
        self._locked.append(completion)
        self._retry_locked_at = time.monotonic() + _RETRY_LOCKED_S

    def locked_count(self) -> int:
        return len(self._locked)

    def has_failed_due(self, now: float) -> bool:
        return bool(self.failed) and now >= self._retry_failed_at

    def failed_again(self, wait_s: float) -> None:
        """The first failed completion goes to the back, so that the others get their turns."""
        self.failed.rotate(-1)
        self._retry_failed_at = time.monotonic() + wait_s

    def retry_in_s(self, now: float) -> float:
        locked_at = self._retry_locked_at if self._locked else math.inf
        return min(locked_at, self._retry_failed_at if self.failed else math.inf) - now

    def stalled_s(self) -> float:
        """For how long there have been transitions to write, and none was written."""
        return time.monotonic() - self._progressed_at if self else 0.0


class LastClaim:
    """The jobs that were claimed last. Quick ones are waited for, so that one commit completes them all."""

    def __init__(self, attempts: Sequence[JobAttempt] = (), commit_s: float = 0.0) -> None:
        self._running = set(attempts)
        self._claimed = len(attempts)
        self._commit_s = commit_s
        self._first_run_s: float | None = None
        self._all_finished = AutoResetEvent()

    def finished(self, attempt: JobAttempt) -> None:
        """Any thread may call it."""
        if attempt in self._running:
            self._running.discard(attempt)
            self._first_run_s = self._first_run_s or attempt.run_s
            if not self._running:
                self._all_finished.set()

    def linger(self, slots: int) -> None:
        if self._running and self._first_run_s is not None:
            self._all_finished.wait(fetch_policy.linger_s(self._claimed, slots, self._first_run_s, self._commit_s))
            self._running = set()
