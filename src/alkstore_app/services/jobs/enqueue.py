"""The one way in for jobs: from queues, tasks, schedules and the command."""

from collections.abc import Sequence
from operator import attrgetter

from alkstore_app.services.maintenance import complete_overdue
from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import JobRow, JobState
from alkstore_domain.jobs.options import NewJob
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic

_queue_of = attrgetter("queue")
_unique_key_of = attrgetter("unique_key")


def enqueue(ports: Ports, jobs: Sequence[NewJob]) -> Op[list[int]]:
    """All or nothing. A job whose unique key is taken is not added, and gets the id of the job that has the key."""
    if any(map(_unique_key_of, jobs)):
        ids = yield from _insert_each(ports, jobs)
    else:
        ids = (yield from ports.inserts.insert(jobs)) if jobs else []
    for queue in set(map(_queue_of, jobs)):
        yield Topic("jobs", queue)
    return ids


def _insert_each(ports: Ports, jobs: Sequence[NewJob]) -> Op[list[int]]:
    if len(jobs) > 1:
        yield ATOMIC
    ids: list[int] = []
    by_key: dict[tuple[str, str], int] = {}
    for job in jobs:
        if job.unique_key is None:
            ids += yield from ports.inserts.insert([job])
            continue
        if (job.queue, job.unique_key) not in by_key:
            by_key[job.queue, job.unique_key] = yield from _insert_unique(ports, job, job.unique_key)
        ids.append(by_key[job.queue, job.unique_key])
    return ids


def _insert_unique(ports: Ports, job: NewJob, key: str) -> Op[int]:
    """It goes round again if the duplicate ends between two statements."""
    while (added := (yield from ports.inserts.insert_unless_duplicate(job))) is None:
        duplicate = yield from live_duplicate(ports, job.queue, key)
        if duplicate is not None and duplicate.state is JobState.PENDING:
            # The lock makes the duplicate run after the caller's commit, so that it sees their writes.
            duplicate = yield from ports.inserts.lock_pending_duplicate(job.queue, key, shared=True)
        if duplicate is not None:
            return duplicate.id
    return added


def live_duplicate(ports: Ports, queue: str, key: str) -> Op[JobRow | None]:
    """The pending or processing job that has this unique key. One that has expired goes dead here instead."""
    yield ATOMIC
    job = yield from ports.inserts.find_duplicate(queue, key)
    if job is None or job.expires_at is None:
        return job
    now = yield from ports.now()
    if not transitions.has_expired(job, now):
        return job
    job = yield from ports.inserts.lock_pending_duplicate(queue, key, shared=False)
    if job is not None and transitions.has_expired(job, now):
        yield from complete_overdue(ports, [transitions.expire(job)])
        return None
    return job
