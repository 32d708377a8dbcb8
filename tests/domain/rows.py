"""Stored jobs for tests that need no database."""

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import QUEUE_DEFAULTS


def job_row(**fields):
    """A job on its first attempt, unless `fields` say otherwise."""
    empty = dict.fromkeys(JobRow._fields)
    usual = {"id": 1, "queue": "q", "phase": "processing", "token": 7, "attempts": 1, "priority": 0, "payload": "0"}
    return JobRow(
        **{**empty, **QUEUE_DEFAULTS._asdict(), **usual, "created_at": 0, "run_at": 0, "first_run_at": 0, **fields}
    )
