"""Keeps claims and locks alive, from a thread and a connection of its own.

So renewal goes on while the user's code blocks the event loop, or uses up the pool.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Callable

from attrs import define

from alkstore_app.bells import Bell
from alkstore_domain.errors import Closed, DatabaseError
from alkstore_domain.jobs import JobRow
from alkstore_domain.locks import LockLease
from alkstore_domain.pacing import renewal_interval_s
from alkstore_domain.ports.engine import Engine
from alkstore_domain.results import accepted
from alkstore_domain.transitions import heartbeat

log = logging.getLogger("alkstore")

_IDLE_S = 5.0
_RETRY_S = 0.05
_STOP_WAIT_S = 0.5


@define(eq=False)
class Kept:
    renewal: JobRow | LockLease
    on_lost: Callable[[], object] | None
    interval_s: float
    renew_at: float


class Renewer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._runner = engine.runner()
        self._threads: dict[int, threading.Thread] = {}  # by process, since none survives a fork
        self._kept: set[Kept] = set()
        self._bell = Bell()
        self._wakes_at = math.inf

    def keep(self, renewal: JobRow | LockLease, on_lost: Callable[[], object] | None = None) -> Kept:
        """`on_lost` is called on the renewer's thread."""
        if os.getpid() not in self._threads:
            self._start()
        interval_s = renewal_interval_s(renewal.visibility_timeout if isinstance(renewal, JobRow) else renewal.ttl)
        kept = Kept(renewal, on_lost, interval_s, time.monotonic() + interval_s)
        self._kept.add(kept)
        if kept.renew_at < self._wakes_at:
            self._bell.ring()
        return kept

    def drop(self, kept: Kept) -> None:
        self._kept.discard(kept)

    def stop(self) -> None:
        """Call once the engine is closed."""
        self._bell.ring()
        if (thread := self._threads.get(os.getpid())) is not None and thread.is_alive():
            thread.join(_STOP_WAIT_S)

    def _start(self) -> None:
        inherited = self._kept.copy() if self._threads and os.getpid() not in self._threads else set()
        thread = threading.Thread(target=self._run, name="alkstore-renewer", daemon=True)
        if self._threads.setdefault(os.getpid(), thread) is thread:
            self._kept.difference_update(inherited)  # those are the parent's to keep alive
            self._bell = Bell()  # the parent's thread may have been half way out of the old one
            thread.start()

    def _run(self) -> None:
        in_outage = False
        while True:
            self._wakes_at = math.inf  # until it is known, every `keep` rings
            try:
                self._engine.check_open()
                self._renew_due()
                in_outage = False
            except Closed:
                return
            except Exception as error:
                if not in_outage:
                    log.warning("cannot renew yet: %s", error, exc_info=not isinstance(error, DatabaseError))
                in_outage = True
                time.sleep(_RETRY_S)
            now = time.monotonic()
            self._wakes_at = min([now + _IDLE_S, *(kept.renew_at for kept in self._kept.copy())])
            self._bell.wait(self._wakes_at - now)

    def _renew_due(self) -> None:
        now, ports = time.monotonic(), self._engine.ports
        # Those that are nearly due come along, so that one commit serves many.
        due = [kept for kept in self._kept.copy() if kept.renew_at - kept.interval_s / 4 <= now]
        claims = {kept: accepted(heartbeat(kept.renewal)) for kept in due if isinstance(kept.renewal, JobRow)}
        if claims:
            written = self._runner.run(ports.settlement.extend_unlocked(list(claims.values())))
            for kept, extension in claims.items():
                # A claim in its handler's open transaction is skipped, and no one can take it from there.
                self._record(kept, now, extension.job.hold in written.done or extension.job.hold in written.deferred)
        for kept in due:
            if isinstance(kept.renewal, LockLease):
                held = self._runner.run(ports.locks.renew_unlocked(kept.renewal))
                if held is None:
                    kept.renew_at = now + _RETRY_S
                else:
                    self._record(kept, now, held)

    def _record(self, kept: Kept, renewed_at: float, held: bool) -> None:
        kept.renew_at = renewed_at + kept.interval_s
        if not held and kept in self._kept:
            self._kept.discard(kept)
            if kept.on_lost is not None:
                kept.on_lost()
