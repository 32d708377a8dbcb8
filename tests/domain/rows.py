"""Stored jobs for tests that need no database."""

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import COPIED_FIELDS, QUEUE_DEFAULTS

_EMPTY = dict.fromkeys(JobRow._fields) | {name: getattr(QUEUE_DEFAULTS, name) for name in COPIED_FIELDS}
_CLAIMED = JobRow(**_EMPTY)._replace(
    id=1, queue="q", phase="processing", token=7, attempts=1, payload="0", created_at=0, run_at=0, first_run_at=0
)


def job_row(**fields):
    """A job on its first attempt, unless `fields` say otherwise."""
    return _CLAIMED._replace(**fields)
