"""Keeps worker processes running, as the domain's supervision policy directs."""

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

from attrs import Factory, define

from alkstore_app.runtime.loggers import worker_log as log
from alkstore_app.supervisor.child import ChildConfig, work
from alkstore_domain.errors import AlkstoreError
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.monitoring.records import AttemptOutcome
from alkstore_domain.worker import supervision
from alkstore_domain.worker.supervision import EXIT_TIMEOUT_S, ProcessState, WorkerStatus

# Not fork: a child must inherit no connection, thread or lock.
_SPAWN = multiprocessing.get_context("spawn")
_TICK_S = 0.2
# A child's death closes no pipe if a process that it started has inherited them.
_IDLE_TICK_S = 2.0


class _Child:
    def __init__(self, config: ChildConfig, timed_out: Sequence[JobRow]) -> None:
        self.pipe, theirs = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=work, args=(config, theirs, timed_out), name="alkstore-worker")
        self.process.start()
        theirs.close()
        self.state = ProcessState()

    def receive(self) -> None:
        with suppress(EOFError, OSError):
            while self.pipe.poll():
                self.state = supervision.after_message(self.state, self.pipe.recv(), time.monotonic())

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


@define(eq=False)
class _ProcessSlot:
    """One of `--processes`: a child, and then its replacements."""

    child: _Child | None = None
    start_at: float = 0.0
    failed_starts: int = 0
    timed_out: list[JobRow] = Factory(list)


class Supervisor:
    def __init__(self, config: ChildConfig, processes: int, *, reloads: bool = False) -> None:
        self._reloads = reloads
        self._source_changed = threading.Event()
        self._config = config
        self._grace_s = config.options.grace_s
        self._slots = [_ProcessSlot() for _ in range(processes)]
        self._signals = 0
        self._kill_at = math.inf
        self._any_was_ready = False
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

    def status(self) -> tuple[WorkerStatus, int, int]:
        """The combined status, how many processes are up, and how many were replaced. Any thread may call it."""
        with self._counting:
            states, totals = [child.state for child in self._children()], self._past_totals.copy()
        status = supervision.combined_status(states, len(self._slots), time.monotonic())
        totals.update(status.totals)
        is_healthy = status.is_healthy and not self._signals
        return status._replace(is_healthy=is_healthy, totals=totals), len(states), self._restarts

    def is_live(self) -> bool:
        """Any thread may call it."""
        with self._counting:
            return supervision.is_live([child.state for child in self._children()], time.monotonic())

    def reload(self) -> None:
        """Replace every process, so that it imports the app again. Any thread may call it."""
        self._source_changed.set()

    def _supervise(self, signalled: socket.socket) -> None:
        while self._slots:
            if self._signals or self._failure:
                self._stop()
            elif self._source_changed.is_set():
                self._reload()
            for slot in list(self._slots):
                self._check(slot)
            sources: list[Any] = [each for child in self._children() for each in (child.pipe, child.process.sentinel)]
            tick_s = _TICK_S if self._reloads or self._has_deadline() else _IDLE_TICK_S
            if self._slots and signalled in wait([signalled, *sources], tick_s):
                signalled.recv(4096)

    def _has_deadline(self) -> bool:
        """Whether time alone can give the supervisor something to do."""
        return self._kill_at != math.inf or any(
            slot.child is None or slot.child.state.deadlines or slot.child.state.exit_by != math.inf
            for slot in self._slots
        )

    def _on_signal(self, *_: object) -> None:
        self._signals += 1

    def _children(self) -> list[_Child]:
        return [slot.child for slot in self._slots if slot.child is not None]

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

    def _reload(self) -> None:
        self._source_changed.clear()
        log.info("the source has changed; reloading")
        for slot in self._slots:
            slot.start_at = 0.0
        for child in self._children():
            child.state = supervision.after_source_change(child.state, self._grace_s, time.monotonic())
            child.process.terminate()

    def _check(self, slot: _ProcessSlot) -> None:
        child = slot.child
        if child is None:
            if self._kill_at != math.inf:
                self._slots.remove(slot)
            elif time.monotonic() >= slot.start_at:
                slot.child = _Child(self._config, slot.timed_out)
            return
        has_exited = not child.process.is_alive()  # asked before the pipe is read, so that no last message is missed
        child.receive()
        if child.state.is_ready:
            self._any_was_ready, slot.failed_starts, slot.timed_out = True, 0, []
        if has_exited:
            self._reap(slot, child)
        elif stuck := supervision.stuck(child.state, self._grace_s, time.monotonic()):
            log.error("job %d is stuck past its time limit; ending process %d", stuck[0].id, child.process.pid)
            child.kill()
        elif time.monotonic() >= child.state.exit_by:
            log.warning("process %d has stopped, but a thread or task keeps it alive; ending it", child.process.pid)
            child.kill()

    def _reap(self, slot: _ProcessSlot, child: _Child) -> None:
        pid, code, state = child.process.pid, child.process.exitcode or 0, child.state
        child.pipe.close()
        child.process.close()
        with self._counting:  # a counter must never be seen to fall
            slot.child = None
            self._past_totals.update(state.status.totals)
        why, stopping, burst = (
            state.failure or f"exit code {code}",
            self._kill_at != math.inf,
            self._config.options.burst,
        )
        slot.timed_out = [*slot.timed_out, *supervision.timed_out(state, time.monotonic())]
        match supervision.after_exit(
            state, code, stopping=stopping, burst=burst, any_was_ready=self._any_was_ready, reloads=self._reloads
        ):
            case "retire":
                self._slots.remove(slot)
            case "recycle":
                slot.start_at = 0.0
            case "abort":
                self._failure = self._failure or state.failure or AlkstoreError(f"the worker could not start: {why}")
            case "await change":
                log.error("the worker could not start: %s. It will try again when the source changes", why)
                slot.start_at = math.inf
            case "replace":
                log.warning("process %d has ended (%s); replacing it", pid, why)
                self._restarts += 1
                slot.start_at = time.monotonic() + supervision.restart_delay_s(slot.failed_starts)
                slot.failed_starts += 1
