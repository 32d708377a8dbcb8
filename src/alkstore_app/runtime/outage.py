"""A worker outlasts any database error: it says so, waits, and goes on."""

import logging
import time

from alkstore_domain.errors import DatabaseError
from alkstore_domain.polling import PollBackoff

log = logging.getLogger("alkstore.worker")

_SAY_AGAIN_S = 30.0
_MAX_PROBLEM_LENGTH = 300
_FIRST_WAIT = PollBackoff(0.05)


class OutageBackoff:
    def __init__(self, activity: str) -> None:
        self.problem: str | None = None
        self._activity = activity
        self._said_at: float | None = None
        self._pace = _FIRST_WAIT

    def failed(self, error: DatabaseError) -> float:
        """Returns how long to wait."""
        now = time.monotonic()
        self.problem = f"{self._activity} is waiting for the database: {str(error)[:_MAX_PROBLEM_LENGTH]}"
        if self._said_at is None or now - self._said_at >= _SAY_AGAIN_S:
            self._said_at = now
            log.warning("%s is waiting for the database: %r", self._activity, str(error))
        seconds, self._pace = self._pace.next(None)
        return seconds

    def over(self) -> None:
        if self._said_at is not None:
            self.problem, self._said_at, self._pace = None, None, _FIRST_WAIT
            log.info("%s has resumed", self._activity)
