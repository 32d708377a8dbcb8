"""Waiting out a database error: log it once, back off, and go on."""

import time
from collections.abc import Callable
from typing import TypeVar

from alkstore_app.runtime.events import Stop
from alkstore_app.runtime.loggers import worker_log
from alkstore_app.runtime.procedures import Procedure, sleep
from alkstore_domain.errors import DatabaseError, is_transient
from alkstore_domain.polling import PollBackoff

T = TypeVar("T")

_LOG_AGAIN_S = 30.0
_MAX_PROBLEM_LENGTH = 300
_FIRST_WAIT = PollBackoff(0.05)


class OutageBackoff:
    def __init__(self, activity: str) -> None:
        self.problem: str | None = None
        self._activity = activity
        self._logged_at: float | None = None
        self._backoff = _FIRST_WAIT

    def failed(self, error: DatabaseError) -> float:
        """Returns how long to wait."""
        now = time.monotonic()
        self.problem = f"{self._activity} is waiting for the database: {str(error)[:_MAX_PROBLEM_LENGTH]}"
        if self._logged_at is None or now - self._logged_at >= _LOG_AGAIN_S:
            self._logged_at = now
            worker_log.warning("%s is waiting for the database: %r", self._activity, str(error))
        seconds, self._backoff = self._backoff.next(None)
        return seconds

    def over(self) -> None:
        if self._logged_at is not None:
            self.problem, self._logged_at, self._backoff = None, None, _FIRST_WAIT
            worker_log.info("%s has resumed", self._activity)


def retry_transient(activity: str, work: Callable[[], Procedure[T]], stop: Stop | None) -> Procedure[T]:
    """Repeat `work` through an outage. Once `stop` is set, it gets one last try."""
    outage = OutageBackoff(activity)
    while True:
        try:
            return (yield from work())
        except DatabaseError as error:
            if not is_transient(error) or (stop is not None and stop.is_set()):
                raise
            yield from sleep(outage.failed(error), stop)
