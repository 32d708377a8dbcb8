"""Keeps claims and locks alive, from a thread and a connection of its own.

So renewal goes on while the user's code blocks the event loop, or uses up the pool.
"""

import math
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TypeVar

from alkstore_app.runtime.events import AutoResetEvent
from alkstore_app.runtime.loggers import log
from alkstore_domain.errors import Closed, DatabaseError
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.jobs.transitions import heartbeat
from alkstore_domain.locks import LockLease
from alkstore_domain.polling import renewal_interval_s
from alkstore_domain.ports.engine import Engine
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.units import SECOND

T = TypeVar("T")


_IDLE_S = 5.0
_RETRY_S = 0.05
_PROGRESS_EVERY_S = 0.25
_STOP_WAIT_S = 0.5
_MIN_SILENCE_S = 0.25
_MAX_SILENCE_S = 2.0
_MAX_DOUBLINGS = 3
_MAX_NAMED = 20


class Leaseholder(ABC):
    """Whoever holds a claim or a lock. `keep` sets these fields, since another object for each job slows a worker."""

    subject: JobRow | LockLease
    interval_s: float
    renew_at: float
    lease_s: float
    lapses_at: float

    @abstractmethod
    def lease_lost(self) -> None:
        """Called on the renewer's thread."""


class Renewer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._runner = engine.runner()
        self._threads: dict[int, threading.Thread] = {}  # by process, since none survives a fork
        self._holders: set[Leaseholder] = set()
        self._event = AutoResetEvent()
        self._wakes_at = math.inf
        self._check_connection_at = math.inf
        self._failures = 0  # in a row
        self._progress: dict[ClaimKey, JobRow] = {}
        self._write_progress_at = 0.0

    def connect(self) -> None:
        """Connect ahead of need and stay connected, since a server that fills up later would refuse us."""
        self._runner.run(self._engine.ports.now())
        self._check_connection_at = time.monotonic() + _IDLE_S
        if os.getpid() not in self._threads:
            self._start()

    def keep(self, holder: Leaseholder, subject: JobRow | LockLease) -> None:
        if os.getpid() not in self._threads:
            self._start()
        lease = subject.visibility_timeout if isinstance(subject, JobRow) else subject.ttl
        now, interval_s, lease_s = time.monotonic(), renewal_interval_s(lease), lease / SECOND
        holder.subject, holder.interval_s, holder.lease_s = subject, interval_s, lease_s
        holder.renew_at, holder.lapses_at = now + interval_s, now + lease_s
        self._holders.add(holder)
        if holder.renew_at < self._wakes_at:
            self._event.set()

    def publish_progress(self, job: JobRow) -> None:
        """The job must have been given to `keep`. Only its latest progress is written."""
        is_first = not self._progress
        self._progress[job.claim_key] = job
        if is_first:
            self._event.set()

    def drop(self, holder: Leaseholder) -> None:
        self._holders.discard(holder)

    def stop(self) -> None:
        """Call once the engine is closed."""
        self._event.set()
        if (thread := self._threads.get(os.getpid())) is not None and thread.is_alive():
            thread.join(_STOP_WAIT_S)

    def _start(self) -> None:
        inherited = self._holders.copy() if self._threads and os.getpid() not in self._threads else set()
        thread = threading.Thread(target=self._run, name="alkstore-renewer", daemon=True)
        if self._threads.setdefault(os.getpid(), thread) is thread:
            self._holders.difference_update(inherited)  # the parent renews those
            self._event = AutoResetEvent()  # the parent's thread may have been half way out of the old one
            thread.start()

    def _run(self) -> None:
        idle_since = -math.inf
        while True:
            self._wakes_at = math.inf  # until it is known, every `keep` sets the event
            try:
                self._engine.check_open()
                if not self._failures:
                    self._warn_of_stall(idle_since)
                self._renew_due()
                self._write_progress()
                self._check_connection()
                self._failures = 0
            except Closed:
                return
            except Exception as error:
                if not self._failures:
                    what = _named(self._holders.copy()) or "leases"
                    log.warning("cannot renew %s yet: %s", what, error, exc_info=not isinstance(error, DatabaseError))
                self._failures += 1
                time.sleep(_RETRY_S)
            idle_since = now = time.monotonic()
            due_at = (holder.renew_at for holder in self._holders.copy())
            self._wakes_at = min([now + _IDLE_S, self._check_connection_at, *due_at])
            if self._progress:
                self._wakes_at = min(self._wakes_at, self._write_progress_at)
            self._event.wait(self._wakes_at - now)

    def _warn_of_stall(self, idle_since: float) -> None:
        now = time.monotonic()
        if lapsed := [holder for holder in self._holders.copy() if idle_since < holder.lapses_at <= now]:
            log.warning(
                "the renewer woke %.1f s late, after the lease of %s ran out, so the work may run twice. The likely"
                " cause is a handler that holds the GIL, or a suspended process; use a lease that outlasts it",
                now - min(holder.renew_at for holder in lapsed),
                _named(lapsed),
            )

    def _renew_due(self) -> None:
        now, ports = time.monotonic(), self._engine.ports
        # Leases that are nearly due are renewed too, so that one commit serves many.
        due = [holder for holder in self._holders.copy() if holder.renew_at - holder.interval_s / 4 <= now]
        claims = {holder: heartbeat(holder.subject) for holder in due if isinstance(holder.subject, JobRow)}
        if claims:
            written = self._run_urgently(ports.completions.extend_skip_locked(list(claims.values())))
            # A claim in its handler's open transaction is skipped, and no one can take it from there.
            held_keys = written.applied | written.skipped
            self._record(now, {holder: extension.job.claim_key in held_keys for holder, extension in claims.items()})
        for holder in due:
            if isinstance(holder.subject, LockLease):
                held = self._run_urgently(ports.locks.renew_skip_locked(holder.subject))
                if held is None:
                    holder.renew_at = now + _RETRY_S
                else:
                    self._record(now, {holder: held})

    def _write_progress(self) -> None:
        def write(jobs: list[JobRow]) -> Op[None]:
            yield ATOMIC
            for job in jobs:
                yield from self._engine.ports.workflows.set_progress(job)

        if self._progress and time.monotonic() >= self._write_progress_at:
            self._write_progress_at = time.monotonic() + _PROGRESS_EVERY_S
            self._run_urgently(write([self._progress.pop(key) for key in self._progress.copy()]))

    def _check_connection(self) -> None:
        if time.monotonic() >= self._check_connection_at:
            self._check_connection_at = time.monotonic() + _IDLE_S
            self._run_urgently(self._engine.ports.now())

    def _run_urgently(self, op: Op[T]) -> T:
        """Leaves time to try another connection within the shortest lease. A server that is only slow gets longer."""
        limit_s = min([_MAX_SILENCE_S, *(holder.interval_s / 2 for holder in self._holders.copy())])
        growth = 1 << min(self._failures, _MAX_DOUBLINGS)
        return self._runner.run_urgently(op, max(limit_s, _MIN_SILENCE_S) * growth)

    def _record(self, renewed_at: float, held: dict[Leaseholder, bool]) -> None:
        # A claim that is gone within its lease was completed or cancelled, which is no cause for a warning.
        now = time.monotonic()
        overdue = [holder for holder in held if holder.lapses_at <= now and holder in self._holders]
        if late := [holder for holder in overdue if held[holder]]:
            log.warning(
                "renewed %s late: the lease had run out while the database or this process stalled", _named(late)
            )
        if lost := [holder for holder in overdue if not held[holder]]:
            log.warning("lost %s: the lease ran out before it was renewed, so the work may run twice", _named(lost))
        for holder, is_held in held.items():
            holder.renew_at, holder.lapses_at = renewed_at + holder.interval_s, renewed_at + holder.lease_s
            if not is_held and holder in self._holders:
                self._holders.discard(holder)
                holder.lease_lost()


def _named(holders: Collection[Leaseholder]) -> str:
    subjects = (holder.subject for holder in holders)
    names = sorted(f"job {each.id}" if isinstance(each, JobRow) else f"lock {each.name!r}" for each in subjects)
    others = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {others} more" if others > 0 else "")
