"""Keeps worker processes running. It replaces one that dies, or whose handler is stuck past its time limit."""

import logging
import math
import multiprocessing
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from alkstore_app.supervisor.child import EXIT_TIMEOUT_S, Assignment, work
from alkstore_app.worker.options import WorkerStatus
from alkstore_domain.errors import AlkstoreError
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.monitoring.records import AttemptOutcome

log = logging.getLogger("alkstore.worker")

# Not fork: a child must inherit no connection, thread or lock.
_SPAWN = multiprocessing.get_context("spawn")
_TICK_S = 0.2
# A child's death closes no pipe if a process that it started has inherited them.
_IDLE_TICK_S = 2.0
_PULSE_MISSED_S = 10.0
_FIRST_RESTART_S = 0.05
_LAST_RESTART_S = 5.0
# Even with no grace, a handler that was cancelled at its limit gets a moment to unwind.
_SHORTEST_OVERRUN_S = 0.5


class _Child:
    def __init__(self, assignment: Assignment, timed_out: Sequence[JobRow]) -> None:
        self.pipe, theirs = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=work, args=(assignment, theirs, timed_out), name="alkstore-worker")
        self.process.start()
        theirs.close()
        self.is_ready = False
        self.has_finished = False
        self.failure: AlkstoreError | None = None
        self.leave_by = math.inf
        self.pulse = WorkerStatus(False, 0, {})
        self.pulsed_at = -math.inf
        self.deadlines: dict[ClaimKey, tuple[JobRow, float]] = {}

    def listen(self) -> None:
        with suppress(EOFError, OSError):
            while self.pipe.poll():
                match self.pipe.recv():
                    case ("ready",):
                        self.is_ready = True
                    case ("pulse", pulse):
                        self.pulse, self.pulsed_at = pulse, time.monotonic()
                    case ("started", job, time_limit_s):
                        self.deadlines[job.hold] = job, time.monotonic() + time_limit_s
                    case ("ended", hold):
                        self.deadlines.pop(hold, None)
                    case ("failed", error):
                        self.failure = error
                        self.leave_by = min(self.leave_by, time.monotonic() + EXIT_TIMEOUT_S)
                    case ("leaving",):
                        self.leave_by = time.monotonic() + EXIT_TIMEOUT_S
                    case ("finished",):
                        self.has_finished = True

    def overdue(self, by_s: float) -> list[JobRow]:
        return [job for job, deadline in self.deadlines.values() if deadline + by_s <= time.monotonic()]


class _Post:
    """A place for one child, and its replacements."""

    def __init__(self) -> None:
        self.child: _Child | None = None
        self.start_at = 0.0
        self.restart_s = _FIRST_RESTART_S
        self.timed_out: list[JobRow] = []


class Supervision:
    def __init__(self, assignment: Assignment, processes: int) -> None:
        self._assignment = assignment
        self._grace_s = assignment.options.grace_s
        self._posts = [_Post() for _ in range(processes)]
        self._signals = 0
        self._kill_at = math.inf
        self._has_worked = False
        self._restarts = 0
        self._past_totals: Counter[tuple[str, AttemptOutcome]] = Counter()
        self._counting = threading.Lock()
        self._failure: AlkstoreError | None = None

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        signalled, signaller = socket.socketpair()
        with signalled, signaller:
            signaller.setblocking(False)
            previous = signal.set_wakeup_fd(signaller.fileno())
            try:
                self._supervise(signalled)
            finally:
                signal.set_wakeup_fd(previous)
        if self._failure is not None:
            raise self._failure

    def _supervise(self, signalled: socket.socket) -> None:
        while self._posts:
            if self._signals or self._failure:
                self._stop()
            for post in list(self._posts):
                self._tend(post)
            children = self._children()
            sources: list[Any] = [
                signalled,
                *(child.pipe for child in children),
                *(child.process.sentinel for child in children),
            ]
            if self._posts and signalled in wait(sources, _TICK_S if self._has_deadline() else _IDLE_TICK_S):
                signalled.recv(4096)

    def _has_deadline(self) -> bool:
        """Whether time alone can give it something to do."""
        return self._kill_at != math.inf or any(
            post.child is None or post.child.deadlines or post.child.leave_by != math.inf for post in self._posts
        )

    def vitals(self) -> tuple[WorkerStatus, int, int]:
        """All of the processes' pulses as one, how many are up, and how many were replaced. For any thread."""
        with self._counting:
            children, totals = self._children(), self._past_totals.copy()
        fresh = [child.pulse for child in children if time.monotonic() - child.pulsed_at < _PULSE_MISSED_S]
        for child in children:
            totals.update(child.pulse.totals)
        is_healthy = 0 < len(self._posts) == sum(pulse.is_healthy for pulse in fresh)
        return WorkerStatus(is_healthy, sum(pulse.running for pulse in fresh), totals), len(children), self._restarts

    def _on_signal(self, *_: object) -> None:
        self._signals += 1

    def _children(self) -> list[_Child]:
        return [post.child for post in self._posts if post.child is not None]

    def _stop(self) -> None:
        if self._kill_at == math.inf:
            self._kill_at = time.monotonic() + self._grace_s + EXIT_TIMEOUT_S
            if self._failure is None:
                log.info("stopping; running jobs have %g s to finish. Signal again to stop at once", self._grace_s)
            for child in self._children():
                child.process.terminate()
        if self._signals > 1 or time.monotonic() >= self._kill_at:
            for child in self._children():
                child.process.kill()

    def _tend(self, post: _Post) -> None:
        child = post.child
        if child is None:
            if self._kill_at != math.inf:
                self._posts.remove(post)
            elif time.monotonic() >= post.start_at:
                post.child = _Child(self._assignment, post.timed_out)
            return
        has_exited = not child.process.is_alive()  # asked first, so that its last words are heard
        child.listen()
        if child.is_ready:
            self._has_worked, post.restart_s, post.timed_out = True, _FIRST_RESTART_S, []
        if has_exited:
            self._bury(post, child)
        elif stuck := child.overdue(max(self._grace_s, _SHORTEST_OVERRUN_S)):
            log.error("job %d is stuck past its time limit; ending process %d", stuck[0].id, child.process.pid)
            child.process.kill()
            child.process.join()
        elif time.monotonic() >= child.leave_by:
            log.warning("process %d has stopped, but a thread or task keeps it alive; ending it", child.process.pid)
            child.process.kill()
            child.process.join()

    def _bury(self, post: _Post, child: _Child) -> None:
        pid, code = child.process.pid, child.process.exitcode
        child.pipe.close()
        child.process.close()
        with self._counting:  # a counter must never be seen to fall
            post.child = None
            self._past_totals.update(child.pulse.totals)
        why = child.failure or f"exit code {code}"
        if self._kill_at != math.inf or (child.has_finished and self._assignment.options.burst):
            self._posts.remove(post)
        elif not self._has_worked and (child.failure is not None or (code or 0) >= 0):
            self._failure = self._failure or child.failure or AlkstoreError(f"the worker could not start: {why}")
        else:
            log.warning("process %d has ended (%s); replacing it", pid, why)
            self._restarts += 1
            # Only now that no copy of them runs may these jobs be retried.
            post.timed_out = [*post.timed_out, *child.overdue(0)]
            post.start_at = time.monotonic() + post.restart_s
            post.restart_s = min(post.restart_s * 2, _LAST_RESTART_S)
