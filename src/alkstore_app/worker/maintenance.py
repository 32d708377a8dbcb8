"""What a worker does now and then: send a heartbeat, notice cancels, and maintain the store."""

import threading
import time

from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.outage import OutageBackoff
from alkstore_app.runtime.runtime import Runtime
from alkstore_app.services.maintenance import MAINTAIN_EVERY_S, maintain
from alkstore_app.worker.dispatcher import Dispatcher
from alkstore_app.worker.heartbeat import WorkerHeartbeat
from alkstore_domain.errors import DatabaseError
from alkstore_domain.jobs.job import ClaimKey
from alkstore_domain.monitoring.records import HEARTBEAT_EVERY_S

_CHECK_CLAIMS_S = 1.0


class MaintenanceLoop:
    def __init__(self, runtime: Runtime, dispatcher: Dispatcher, heartbeat: WorkerHeartbeat) -> None:
        self._outage = OutageBackoff("maintenance")
        self._runtime = runtime
        self._dispatcher = dispatcher
        self._heartbeat = heartbeat
        self._seen: set[ClaimKey] = set()

    @property
    def problem(self) -> str | None:
        """Why the worker is unhealthy, if it is."""
        return self._dispatcher.problem or self._outage.problem

    def run(self, stopping: Stop, closing: threading.Event) -> None:
        """It goes on through the grace period, when jobs can still be cancelled."""
        maintain_at = heartbeat_at = 0.0
        while True:
            try:
                if time.monotonic() >= heartbeat_at:
                    self.send_heartbeat()
                    heartbeat_at = time.monotonic() + HEARTBEAT_EVERY_S
                self._notice_cancels()
                if time.monotonic() >= maintain_at and not stopping.is_set():
                    self._runtime.drive(maintain(self._runtime.ports, self._dispatcher.held))
                    maintain_at = time.monotonic() + MAINTAIN_EVERY_S
                self._outage.over()
            except DatabaseError as error:
                self._outage.failed(error)
            if closing.wait(_CHECK_CLAIMS_S):
                return

    def send_heartbeat(self, *, leaving: bool = False) -> None:
        running = [job_id for job_id, _ in self._dispatcher.held.copy()]
        totals, tallies = dict(self._dispatcher.totals), self._dispatcher.tallies.copy()
        self._heartbeat.send(totals, running, self.problem, tallies=tallies, leaving=leaving)

    def _notice_cancels(self) -> None:
        """It asks only about jobs that were held last time too, so short jobs cost nothing."""
        held = self._dispatcher.held.copy()
        if lasting := self._seen & held.keys():
            for claim_key in lasting - self._runtime.run(self._runtime.ports.completions.still_held(lasting)):
                held[claim_key].lease_lost()
        self._seen = set(held)
