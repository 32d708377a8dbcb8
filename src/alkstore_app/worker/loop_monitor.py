"""Logs which code blocks the event loop, since the jobs that time out beside it are not to blame."""

import asyncio
import sys
import threading
from collections.abc import Mapping
from typing import Any

from alkstore_app.execution.attempt import BaseAttempt, JobAttempt
from alkstore_app.runtime.loggers import worker_log as log

_PROBE_EVERY_S = 0.25
_BLOCKED_AFTER_S = 0.5


class LoopMonitor:
    """Make it on the loop. It probes the loop from a thread, while an async job is running."""

    def __init__(self, running: Mapping[asyncio.Task[Any], BaseAttempt]) -> None:
        self._running = running
        # An eager task runs before it can be added to `running`.
        self.starting: BaseAttempt | None = None
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="alkstore-loop-monitor", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        answered = threading.Event()
        answered.set()
        while not self._stopped.wait(_PROBE_EVERY_S):
            # An unanswered probe means a block that is already logged.
            if (self._running or self.starting) and answered.is_set():
                answered.clear()
                try:
                    self._loop.call_soon_threadsafe(answered.set)
                except RuntimeError:  # the loop has closed
                    return
                if not answered.wait(_BLOCKED_AFTER_S):
                    self._log_blocker()

    def _log_blocker(self) -> None:
        task, frame = asyncio.current_task(self._loop), sys._current_frames().get(self._loop_thread)  # noqa: SLF001
        if task is None or frame is None:  # no handler has the loop: it is only short of CPU
            return
        attempt = self._running.get(task, self.starting)
        log.warning(
            "%s is blocking the event loop, in %s at %s:%s. Other async jobs wait, and may time out;"
            " make it a sync task, or use asyncio.to_thread",
            f"job {attempt.row.id} {attempt.name!r}"
            if isinstance(attempt, JobAttempt)
            else f"asyncio task {task.get_name()!r}",
            frame.f_code.co_qualname,
            frame.f_code.co_filename,
            frame.f_lineno,
        )
